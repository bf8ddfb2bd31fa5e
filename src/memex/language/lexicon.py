"""Word lists: general English, well-known tools, given names and places.

Nothing here belongs to any one data set.
"""

from typing import NamedTuple

from memex.text.terms import fold
from memex.text.words import word_set

DEFINITE = word_set("the this these those")
INDEFINITE = word_set("a an some any another each every several many most all few various")
POSSESSIVES = word_set("my our its his her their your whose")
PRONOUNS = word_set("i we me us it he she they him them you there")
NOBODY = word_set("no nobody none neither nothing nor")
PREPOSITIONS = word_set(
    "except above below among toward towards beyond beside of in on at to from for with by into onto over"
    " under through via as about across against behind between"
    " inside near off out up down within without upon alongside per around during until since after before"
    " than throughout instead like including along"
)
CONJUNCTIONS = word_set("and & plus")
RELATIVES = word_set("which who that")
CLAUSE_BREAKS = word_set(
    "but because so while whereas although though where when then however therefore or once ; : — –"
)
BE = word_set("is are was were am be been being 're 'm")
HAVE = word_set("has have had having 've")
DO = word_set("do does did")
MODALS = word_set("will would should could might may can cannot must shall ought 'll 'd wo ca")
NEGATIONS = word_set("not n't never")
ADVERBS = word_set(
    "now still also both currently just already only always often first last again too yet here"
    " anymore nowadays"
    " together too back ahead rather quite later well full-time part-time fyi btw ok okay yes hi hey please"
    " longer previously formerly even away these-days for-now"
)
NOT_ADVERBS = word_set(
    "family supply assembly anomaly reply apply rely fly july italy poly monthly nightly daily weekly"
)

# Wherever one of these stands, the sentence asserts nothing.
CONDITIONS = word_set("if unless whether suppose supposing assuming imagine hypothetically todo ideally")
# From one of these on, the sentence only reports a thought, a hope or a plan.
DOUBTS = (
    r"maybe|perhaps|probably|possibly|presumably|supposedly|apparently|allegedly|hopefully"
    r"|(?:un)?likely|unsure"
    r"|not sure|unclear|rumou?r\w*|i heard|think|thinks|thinking|thought|believes?|guess|suspects?"
    r"|assumes?|doubts?"
    r"|(?:wonder|want)(?:s|ed|ing)?|wish(?:es|ed)?|hop(?:e|es|ed|ing)|(?:plans?|planning|planned|aims?"
    r"|intends?|expected|expects?"
    r"|supposed|going|about|trying|tried|needs?|has|have|refuse[sd]?|failed) to|consider(?:ing|s)|evaluating"
    r"|(?:suggest|recommend)(?:s|ed|ing)?|propos(?:e|es|ed|ing)|seems?|not true|false that|den(?:y|ies"
    r"|ied)|let's|let us"
)
FUTURE = r"tomorrow|soon|someday|eventually|next (?:week|month|year|quarter|sprint|\w+day)"

_REGULAR = """
    accept access adopt affect aggregate air alert allow announce answer approve archive assemble assign
    attend authenticate author back base belong block border broadcast bundle cache call capture categorize
    change check classify close code collaborate collect combine commit communicate compile complete compose
    configure connect consist construct consume contain continue contribute control convert coordinate cover
    crash create debug decide define delete deliver depend deploy deprecate design develop die direct disable
    discover ditch document downgrade drop edit educate embed emit employ enable encrypt enforce erect
    establish execute export expose extend favor favour fetch finish fix focus follow fork forward found fund
    generate govern graduate hand handle head headquarter help hire host house implement import include index
    ingest inherit install integrate introduce invent invoke involve issue join launch leverage license link
    listen live load locate log maintain manage manufacture marry mentor merge migrate mirror monitor move
    name need notify offer open operate opt orchestrate organize own package pair parse perform persist pick
    pin play poll post power prefer process produce promote protect provide provision proxy publish pull
    push query receive record refactor release relocate rely remain remove rename render replace replicate
    report represent require reside retire return review route save scale schedule scrape select serve settle
    ship sign situate specialize sponsor star start step stop store stream study submit subscribe succeed
    supersede supervise support swap switch sync talk target test track train transfer trigger uninstall
    update upgrade upload use utilize utilise validate visit watch weigh work wrap abandon acquire add agree
    cease fail reassign revert standardize standardise
"""
# Each is lemma:past:participle.
_IRREGULAR = """
    bear:bore:born become:became:become begin:began:begun bind:bound:bound break:broke:broken
    build:built:built buy:bought:bought choose:chose:chosen come:came:come drive:drove:driven feed:fed:fed
    find:found:found get:got:gotten give:gave:given go:went:gone hit:hit:hit hold:held:held keep:kept:kept
    know:knew:known lead:led:led leave:left:left lie:lay:lain make:made:made meet:met:met
    oversee:oversaw:overseen pay:paid:paid put:put:put quit:quit:quit read:read:read rebuild:rebuilt:rebuilt
    rewrite:rewrote:rewritten run:ran:run sell:sold:sold send:sent:sent set:set:set sit:sat:sat
    speak:spoke:spoken take:took:taken teach:taught:taught show:showed:shown win:won:won write:wrote:written
    look:looked:looked
"""
# These double their last letter before -ed and -ing.
_DOUBLING = word_set(
    "commit control debug drop embed emit log pin ship star step stop submit swap transfer wrap prefer"
    " begin get hit put quit run set sit win"
)


class VerbForm(NamedTuple):
    """A verb's lemma and form: base, s, ing, past, participle, or ed where the last two look alike."""

    lemma: str
    form: str


def third_person(lemma: str) -> str:
    if lemma == "have":
        return "has"
    if lemma.endswith("y") and lemma[-2:-1] not in "aeiou":
        return lemma[:-1] + "ies"
    return lemma + ("es" if lemma.endswith(("s", "x", "ch", "sh", "o")) else "s")


def _verb_forms() -> dict[str, VerbForm]:
    """Inflect the listed verbs, and return every form with its lemma."""
    forms: dict[str, VerbForm] = {}
    for entry in (*_IRREGULAR.split(), *_REGULAR.split()):
        lemma, *pasts = entry.split(":")
        stem = lemma + lemma[-1] if lemma in _DOUBLING else lemma
        if not pasts:
            ends_in_y = third_person(lemma).endswith("ies") and stem[-1] == "y"
            pasts = [stem[:-1] + "ied" if ends_in_y else stem.removesuffix("e") + "ed"] * 2
        forms.setdefault(lemma, VerbForm(lemma, "base"))
        forms[third_person(lemma)] = VerbForm(lemma, "s")
        forms[(stem if stem.endswith("ee") else stem.removesuffix("e")) + "ing"] = VerbForm(lemma, "ing")
        for word, form in zip(
            pasts, ("ed", "ed") if pasts[0] == pasts[1] else ("past", "participle"), strict=True
        ):
            if word != lemma or form == "ed":
                forms[word] = VerbForm(lemma, form)
    return forms


VERBS = _verb_forms()
THIRD_PERSON_FORMS = frozenset(word for word, verb in VERBS.items() if verb.form == "s")

# Before a preposition, their past forms are active: "moved to", as against "located in".
INTRANSITIVE = word_set(
    "move switch migrate relocate transfer upgrade downgrade work live die play"
    " talk report contribute listen join"
    " decide settle opt agree step graduate study serve start belong depend rely collaborate pair"
    " focus retire"
    " change fail crash look leave quit sit star perform air subscribe standardize standardise revert"
)
# Relations whose object must be a real name, or they would take any noun: "lives in fear".
NEED_NAMES = word_set(
    "lives_in based_in located_in works_at works_with reports_to married_to written_in member_of"
)

# The last word of a description gives the type of what it describes.
TYPE_OF_NOUN = {
    noun: kind
    for kind, nouns in {
        "person": "engineer developer dev programmer designer manager lead"
        " architect analyst scientist researcher"
        " contractor consultant intern colleague coworker teammate friend founder cofounder ceo cto pm"
        " sre director"
        " owner maintainer author writer admin administrator tester boss person man woman singer"
        " musician artist"
        " actor player doctor teacher student politician hire",
        "organization": "team squad guild group org organization organisation"
        " company startup firm corporation"
        " agency vendor department division university school bank band club committee crew tribe",
        "project": "project service app application api platform system backend frontend"
        " server client site website"
        " dashboard pipeline job worker bot module component repo repository monorepo codebase product"
        " microservice"
        " gateway proxy engine portal sdk cli daemon script cluster agent scheduler plugin extension",
        "tool": "tool library framework language database package crate editor"
        " compiler broker runtime datastore",
        "location": "city town village country state county region continent island"
        " planet river mountain office"
        " building municipality province district capital place",
        "event": "meeting conference release launch incident outage summit hackathon sprint standup",
    }.items()
    for noun in nouns.split()
}
PLACE_NOUNS = frozenset(noun for noun, kind in TYPE_OF_NOUN.items() if kind == "location") - {
    "capital",
    "office",
}
# Nouns whose value is often a plain lower-case word: "the default branch is trunk".
ATTRIBUTES = word_set(
    "name codename nickname branch shell editor theme format language mode level username handle"
)
# Nouns that are too general to name anything.
VAGUE = word_set(
    "thing things stuff something anything everything one ones way lot lots bit time times day days"
    " week weeks month"
    " months year years moment end rest same other others problem problems issue issues idea reason"
    " case work data"
    " people someone everyone anyone somebody what how why kind sort part number more"
    " less much help care place"
    " today now future past while fine good bad change changes attention"
)

# A stated change replaces a tool of the same sort.
_TOOLS_BY_SORT = {
    "language": "python java javascript typescript rust go golang ruby kotlin swift scala c c++ c# php elixir"
    " erlang haskell zig lua perl bash",
    "host": "aws gcp azure heroku vercel netlify cloudflare kubernetes k8s ecs eks gke aks ec2 lambda fargate"
    " nomad hetzner digitalocean fly.io render openshift",
    "database": "postgres postgresql mysql mariadb sqlite mongodb mongo cassandra dynamodb cockroachdb neo4j",
    "warehouse": "clickhouse snowflake bigquery duckdb",
    "cache": "redis valkey memcached",
    "search engine": "elasticsearch opensearch",
    "queue": "kafka rabbitmq nats sqs pulsar",
    "object store": "s3 minio",
    "containers": "docker podman",
    "provisioning": "terraform pulumi",
    "proxy": "nginx caddy envoy traefik haproxy",
    "ci": "jenkins circleci buildkite",
    "forge": "github gitlab",
    "front end": "react vue angular svelte",
    "runtime": "node node.js deno bun",
    "web framework": "django flask fastapi rails spring laravel express",
    "bundler": "webpack vite esbuild",
    "test runner": "jest vitest",
    "browser tests": "playwright cypress",
    "node packages": "npm pnpm yarn",
    "python packages": "pip uv poetry conda",
    "build": "maven gradle bazel",
    "machine learning": "pytorch tensorflow",
    "identity": "auth0 okta keycloak",
    "editor": "vim neovim emacs",
    "": "celery airflow spark flink dbt ansible helm consul vault git jira slack grafana prometheus"
    " datadog sentry opentelemetry splunk pagerduty next.js tailwind babel eslint prettier pytest"
    " cargo ruff mypy numpy pandas graphql grpc protobuf stripe linux ubuntu debian macos zsh",
}
SORT_OF_TOOL = {tool: sort for sort, tools in _TOOLS_BY_SORT.items() for tool in tools.split()}
TOOLS = frozenset(SORT_OF_TOOL)
LANGUAGES, HOSTS = word_set(_TOOLS_BY_SORT["language"]), word_set(_TOOLS_BY_SORT["host"])
# People "move to Payments" and "are on growth" without saying "team".
TEAM_NAMES = word_set(
    "payments billing search platform growth infra infrastructure data security design marketing sales"
    " support mobile frontend backend product research analytics finance legal ops devops engineering"
    " checkout identity"
)
# Also everyday words, so they are tools only with a capital.
PLAIN_WORD_TOOLS = word_set(
    "go c swift rust ruby render lambda spark vault spring express react bun slack node rails cargo"
    " poetry yarn helm envoy sentry nomad flask jest prettier stripe celery pandas angular bash"
)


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
