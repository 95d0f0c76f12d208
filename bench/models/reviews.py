"""Generated film reviews.

Many are mixed, negated or lukewarm: any quantized classifier agrees with the float one on plain
praise and plain scorn, so only these make agreement a test.
"""

import random
import re

# Each <name> is replaced by one of that rule's alternatives, which are separated by "|".
GRAMMAR = {
    "review": "<sentence>|<sentence>|<sentence> <sentence>|<sentence> <sentence> <sentence>",
    "sentence": (
        "<clause>.|<opening>, <clause>.|<clause>, <link> <clause>.|<clause>; <aside>.|"
        "although <clause>, <clause>.|<aside>, <link> <clause>.|one <quality> <work>.|"
        "<quality>, <quality> and <degree> <quality>.|<opening>, <aside>.|"
        "is it <quality>? <answer>, <link> <clause>."
    ),
    "clause": (
        "<part> is <quality>|<part> is <degree> <quality>|<part> is never <quality>|"
        "<part> feels more <quality> than <quality>|this <work> <verdict>|the <work> <verdict>|"
        "<maker> <effort>|<maker> <effort>|I found <part> <degree> <quality>|"
        "<audience> will <reaction>|<audience> may not <reaction>|"
        "what starts as something <quality> turns <quality> <moment>|"
        "<part> is not as <quality> as it first seems|this <work> about <theme> <verdict>"
    ),
    "quality": "<praise>|<scorn>|<neutral>",
    "praise": (
        "gripping|tender|witty|gorgeous|inventive|heartfelt|assured|hilarious|haunting|sharp|"
        "charming|honest|thrilling|graceful|rewarding|fresh|warm|clever|memorable|convincing"
    ),
    "scorn": (
        "tedious|clumsy|shallow|bloated|predictable|lifeless|muddled|smug|cheap|forgettable|"
        "shrill|stale|wooden|pointless|sloppy|contrived|dreary|bland|overwrought|confusing"
    ),
    "neutral": (
        "quiet|familiar|strange|loud|simple|old-fashioned|dark|modest|slow|busy|sentimental|"
        "watchable|earnest|odd|serious|light|violent|talkative|adequate|restrained"
    ),
    "degree": "rather|utterly|surprisingly|only mildly|often|almost|a little too|hardly|oddly",
    "part": (
        "the script|the acting|the score|the ending|the camera work|the dialogue|the first hour|"
        "the plot|the villain|the editing|the central romance|the humour|the animation|the pace"
    ),
    "work": "film|comedy|thriller|sequel|documentary|drama|remake|western|musical|debut|fable",
    "theme": (
        "two estranged sisters|a failed bank robbery|growing old|a village football team|"
        "life on a space station|first love|a chef in debt|the last days of a war|grief"
    ),
    "verdict": (
        "earns every one of its tears|runs out of ideas <moment>|comes alive <moment>|"
        "stays with you for days|never finds its feet|does what it sets out to do|"
        "is neither a triumph nor a disaster|outstays its welcome|asks a lot of its audience|"
        "deserves to be seen on a big screen|falls apart <moment>|passes the time"
    ),
    "maker": "the director|the lead actress|the young cast|the writer|the studio|its ageing star",
    "effort": (
        "has never been better|seems bored by the material|takes few risks|tries very hard|"
        "finds beauty in small things|wastes a promising idea|knows exactly when to stop|"
        "mistakes noise for excitement|keeps things moving|borrows freely from the classics"
    ),
    "audience": "children|fans of the book|patient viewers|most adults|anyone over thirty",
    "reaction": (
        "love it|check their watches|want to see it twice|ask for their money back|"
        "know what to expect|leave with a smile|wonder what the fuss is about|stay awake"
    ),
    "moment": "halfway through|in the last act|after ten minutes|once the chase begins|at the end",
    "opening": (
        "for all its flaws|to be fair|sadly|against the odds|on a second viewing|at two hours|"
        "despite a tiny budget|for better or worse|like its predecessor|in the end"
    ),
    "aside": (
        "I laughed twice|I have seen worse|nobody left the cinema|I expected more|"
        "it was shot in six weeks|I would watch it again|the trailer tells the whole story|"
        "I could not look away|it is based on a true story|my mind kept wandering"
    ),
    "link": "but|and|yet|even if|though|so|while",
    "answer": "not really|at times|absolutely|perhaps|only just",
}


def _expand(rule: str, generator: random.Random) -> str:
    alternative = generator.choice(GRAMMAR[rule].split("|"))
    return re.sub(r"<(\w+)>", lambda match: _expand(match[1], generator), alternative)


def generate(count: int) -> list[str]:
    """Distinct reviews, the same on every call."""
    generator = random.Random(0)
    reviews: dict[str, None] = {}
    while len(reviews) < count:
        reviews[_expand("review", generator)] = None
    return list(reviews)
