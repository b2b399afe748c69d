"""Any text of --model is either refused with a one-line ValueError, or gives a usable model."""

import sys

import atheris
import numpy as np

with atheris.instrument_imports(include=["femtobarn"]):
    from femtobarn import stats
    from femtobarn.cli import model, model_text
    from femtobarn.cli.parameter_options import ParameterOptions

WORDS = [*model_text.SHAPES, "convolve(", "convolve(", "(", ")", ")", ",", "+", "*", "(2)", "(12)"]
X = stats.Observable("x", 60, 120)
VALUES = np.random.default_rng(1).normal(91, 6, 4)


def check_model_text(data):
    # Bytes beyond ASCII stand for whole words, so that most mutations keep the text parsable.
    text = "".join(chr(byte) if byte < 128 else WORDS[byte % len(WORDS)] for byte in data)
    for candidate in (text, data.decode(errors="surrogateescape")):
        try:
            request = model.ModelRequest(model_text.parse(candidate), ParameterOptions())
            shape = model.Model(request, X).shape
            shape.density({"x": VALUES}, device="cpu")
        except ValueError as error:
            if "\n" in str(error):
                raise


if __name__ == "__main__":
    atheris.Setup(sys.argv, check_model_text)
    atheris.Fuzz()
