"""`python -m onnxq.ort.preprocess --input FILE --output FILE` calls `quant_pre_process`."""

import argparse
import inspect
import sys

from onnxq._errors import Error
from onnxq.ort.shape_inference import quant_pre_process

__all__ = ["quant_pre_process"]


def _truth(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise argparse.ArgumentTypeError(f"{text!r} is neither True nor False")
    return text.lower() in ("true", "1")


def main() -> None:
    parser = argparse.ArgumentParser(description=quant_pre_process.__doc__)
    parser.add_argument("--input", dest="input_model", required=True)
    parser.add_argument("--output", dest="output_model_path", required=True)
    for option in list(inspect.signature(quant_pre_process).parameters.values())[2:-1]:
        flag, default = f"--{option.name}", option.default
        if isinstance(default, bool):
            parser.add_argument(flag, nargs="?", type=_truth, const=True, default=default)
        else:
            parser.add_argument(flag, type=str if default is None else int, default=default)
    try:
        quant_pre_process(**vars(parser.parse_args()))
    except (Error, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
