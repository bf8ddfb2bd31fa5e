"""Countries, regions and large cities, each by its first word: "moved to austin" is no change of tools."""

from memex.text.terms import fold
from memex.text.words import word_set

# Countries, regions and large cities, each by one word, so that "moved to austin" is no change of tools.
_PLACES = word_set(
    """
    argentina australia austria bangladesh belgium brazil bulgaria canada chile china colombia croatia cyprus
    czechia denmark ecuador egypt england estonia ethiopia finland france germany ghana greece hungary iceland
    india indonesia iran ireland israel italy japan kenya korea latvia lithuania luxembourg malaysia malta
    mexico morocco nepal nigeria norway pakistan peru poland portugal qatar romania russia scotland serbia
    singapore slovakia slovenia spain sweden switzerland taiwan thailand turkey uganda ukraine uruguay vietnam
    wales alabama alaska alberta arizona bavaria california colorado cornwall florida georgia hawaii idaho
    illinois maine maryland massachusetts michigan minnesota montana nevada ohio ontario oregon pennsylvania
    quebec queensland tennessee texas utah vermont virginia wisconsin
    aarhus amsterdam antwerp athens barcelona basel belfast belgrade bergen berlin bern bilbao birmingham
    bologna bordeaux bratislava brighton bristol brno brussels bucharest budapest cambridge cardiff cologne
    copenhagen cork dresden dublin edinburgh eindhoven florence frankfurt geneva ghent glasgow gothenburg graz
    hamburg helsinki istanbul krakow kyiv leeds leipzig linz lisbon liverpool ljubljana london lyon madrid
    malaga malmo manchester marseille milan moscow munich naples newcastle oslo oxford paris porto prague
    reykjavik riga rome rotterdam seville sheffield sofia stockholm stuttgart tallinn toulouse turin utrecht
    valencia vienna vilnius warsaw york zagreb zurich
    atlanta austin baltimore bogota boston brooklyn buenos calgary charlotte chicago cleveland dallas denver
    detroit houston las lima los madison medellin miami minneapolis montevideo montreal nashville nyc oakland
    orlando ottawa philadelphia pittsburgh portland raleigh rio sacramento san santa santiago sao seattle sf
    tampa toronto vancouver washington
    accra adelaide auckland bali bangalore bangkok beijing bengaluru brisbane cairo cape casablanca chennai
    delhi dhaka doha dubai hanoi hong hyderabad jakarta johannesburg karachi kolkata kuala kyoto lagos lahore
    manila melbourne mumbai nairobi osaka perth pune riyadh seoul shanghai shenzhen sydney taipei tehran tel
    tokyo wellington
    """
)


def is_a_place(name: str) -> bool:
    """True if the first or second word names a known place, as in "New York" and "north London"."""
    return not _PLACES.isdisjoint(fold(name).split()[:2])
