"""Translation of Python argument names in library messages to command-line flags."""

import pytest

from femtobarn.cli import main
from femtobarn.cli.flags import translate_arguments


@pytest.mark.parametrize(
    ("message", "command", "expected"),
    [
        ("raise `max_rows=`", "tracks", "raise --max-rows"),
        ("as in `field=3.8`", "tracks", "as in --field 3.8"),
        ("pass `force=True`", "fit", "pass --force"),
        ("`merge=False` needs `client=`", "clusters", "--no-merge needs --workers or --scheduler"),
        ("set `output=` or `range=`", "fit", "set --output or --range"),
        ("raise `max_rows=`", "fit", "raise `max_rows=`"),
        ("the cut '`force` > 1 && `event`==`cut`'", "tracks", None),
    ],
)
def test_translate_arguments(message, command, expected):
    assert translate_arguments(message, command) == (expected or message)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("tracks --sigma-u -1 --sigma-v 1", "--sigma-u is -1"),
        ("tracks --outlier-chi2 -1", "--outlier-chi2 is -1"),
        ("tracks --radiation-length -1", "--radiation-length is -1"),
        ("tracks --max-outliers -1", "--max-outliers is -1"),
        ("tracks --reference 0 0 nan", "--reference holds nan"),
        ("tracks --field 0", "--field is 0"),
        ("tracks --thickness 1 --radiation-length 1", "--thickness and --radiation-length"),
        ("clusters --geometry atlas --set nonsense=1", "there is no option 'nonsense'"),
        ("fit --column x --model gaussian --set mean", "--set 'mean'"),
    ],
)
def test_invalid_option_exits_with_status_2(capsys, tmp_path, line, expected):
    (path := tmp_path / "data.csv").write_text("x\n1.5\n2.5\n")
    assert main([*line.split(), str(path)]) == 2
    assert capsys.readouterr().err.startswith(f"femtobarn: error: {expected}")
