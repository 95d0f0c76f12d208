"""The installed command and module tokenize with their own Python, and not with the build's."""

import subprocess
import sys
from pathlib import Path

import onnxq

sys.path.insert(0, str(Path(__file__).parents[1] / "python"))
from language import decoder, save_folder, write_text

folder = save_folder(Path("decoder"), {"model": decoder()})
text = write_text(Path("text.txt"))
command = ["onnxq", "quantize", folder, "-c", text, "-o", "decoder-int8", "--dynamic", "--quiet"]
subprocess.run(command, check=True)
assert onnxq.quantize(folder, calibration=text, dynamic=True, quiet=True).sqnr_db > 20

subprocess.run(["pip", "uninstall", "--quiet", "--yes", "tokenizers"], check=True)
said = subprocess.run(command, capture_output=True, text=True).stderr
assert f"{Path(sys.executable).parent}/python" in said, said
assert "pip install tokenizers" in said, said
