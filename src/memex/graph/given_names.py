"""Common given names, without those that are also names of well-known companies."""

from memex.text.words import word_set

# Without those that are also names of well-known companies.
GIVEN_NAMES = word_set(
    """
    aaron adam adrian ahmed aisha alan alex alexander ali alice alicia amanda amir amit amy ana ananya anders
    andrea andrew andy angela anil anita ann anna anne anthony antonio arjun ashley barbara ben benjamin beth
    bill bob brian bruno camila carl carlos carmen carol caroline catherine charles charlie charlotte chen
    chloe chris christina christopher claire clara craig dan dana daniel daniela dave david deborah deepak
    dennis diana diego dmitri donna ed edward elena elizabeth ella ellen emily emma eric erik erin ethan eva
    eve fatima felix fernando fiona francesca francisco frank gabriel gary george giulia grace greg greta
    hana hannah hans hassan heather helen henry hiroshi ian ibrahim igor ines ingrid irene isabel isabella
    ivan jack jacob jake james jan jane janet jason javier jean jeff jen jennifer jenny jeremy jessica jill
    jim joan joe johan john jon jonas jonathan jorge jose joseph josh joshua juan julia julie justin karen
    karim kate katherine katie keith ken kenji kevin kofi kwame kyle lars laura lauren leila lena leo liam
    linda lisa liz luca lucas lucia lucy luis luke manuel marco marcus margaret maria marie mario mark marta
    martha martin mary mateo matt matthew maya megan mei melissa mia michael michelle miguel mike mohamed
    mohammed monica muhammad nadia nancy naomi natalia natalie nathan neha neil nick nicolas nicole nikhil
    nina noah nora olga oliver olivia omar pablo patricia patrick paul paula pedro peter phil pierre pooja
    priya rachel rafael rahul raj ravi rebecca ricardo richard rita rob robert roberto rohan rosa ruth ryan
    sam samantha samuel sandra sanjay sara sarah scott sean sebastian sergei simon sofia sophia sophie stefan
    stephanie stephen steve steven sue susan sven tanya tara teresa thomas tim tina tom tomas tony vanessa
    victor victoria vikram wei william yuki yusuf zara zoe
    """
)
