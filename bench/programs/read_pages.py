"""Prints the text that RapidOCR finds on each page."""

import sys
from pathlib import Path

from rapidocr import RapidOCR

engine = RapidOCR(params={"Global.log_level": "error"})
for page in sorted(Path(sys.argv[1]).iterdir()):
    print(*engine(page).txts or (), sep="\n")
