"""``whisker-inspect``: say what Vibrissa reads in a file or folder, and what to run next."""

import argparse
import io
import logging
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from whisker.errors import InputError

_USAGE = "whisker-inspect PATH [PATH ...] [OPTION=VALUE ...] [--as recording|meshes]"
_ABOUT = """\
Say what Vibrissa reads in a mesh, recording, tracking file, table, dataset, run
or report, what it does not use, and which command to run next. If it cannot read
a file yet, it lists what is inside and the option to give. Add that option and
inspect the file again, until it is read. Nothing is written, and nothing is run."""
_OPTIONS = """\
examples:
  whisker-inspect my_meshes/ outputs/first
  whisker-inspect day1.nwb intervals=trials 'units={quality:good}'
  whisker-inspect cell.mat names.stimulus=film names.spike_times=spk frame_rate=120
  whisker-inspect angles.csv frame_rate=500 'ignore=[likelihood]'

The options are those of the other commands, with or without the prefix dataset.,
protocol., objects. or analysis.ranking. that a message shows.
  any file     ignore=[NAME,...]   variables, columns, sheets and files to leave unread
  recordings   names.ROLE=NAME     which variable is the stimulus, spike_times, counts, ...
               label= onset=       which column has the trials' labels, and their onsets
               spikes=FILE         the spikes, if PATH holds only the stimulus or tracking
               time_unit= sample_rate= frame_rate=          the clock
               units={COLUMN:VALUE} keep_noise= exclude=    the neurons and files to keep
               intervals=NAME where={COLUMN:VALUE}          the trials
               grey= spatial_axes= bar_width_deg= eye= eye_unit=   the stimulus
               rows= window=[START,STOP] latency=           for a ranking
  tracking     frame_rate= angle_unit= angle_zero= whisker_names= max_gap_s=
               angle_variable= time_variable= bout=         in MATLAB and NWB files
               heading= points= pixel_mm=                   for positions in a picture
               array=rat|mouse array.side= array.path=      whose whiskers they are
  meshes       classes= per_class= hold_out=; root= for an index; lists= for ShapeNetCore

In the command that it suggests, words in capitals are for you to fill in.
The exit status is 0 if every path can be read for some use, 1 if one cannot,
and 2 if the command line is wrong."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See whisker-inspect --help.")


class _SafeFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _visible(record.getMessage())


def _visible(text: str) -> str:
    """The text with its control characters spelled out, so that a name in a file cannot command the terminal."""
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser("whisker-inspect", _USAGE, _ABOUT, _OPTIONS, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("arguments", nargs="*", help=argparse.SUPPRESS)
    parser.add_argument(
        "--as", dest="kind", choices=("recording", "meshes"), help="what the paths are, if they could be several things"
    )
    return parser.parse_intermixed_args(
        [f"./{each}" if each.startswith("-") and os.path.lexists(each) else each for each in argv]
    )


def _inspect(args: argparse.Namespace) -> bool:
    """Print what is at each path, and return whether all could be read."""
    # The readers take a while to import, and --help should not wait for them.
    from whisker.inspection.options import split_arguments
    from whisker.inspection.paths import describe_path
    from whisker.inspection.recordings import check_values

    paths, given = split_arguments(args.arguments)
    check_values(given)
    all_read = True
    for number, path in enumerate(paths):
        if number:
            print()
        print(_visible(str(path)), flush=True)
        found = describe_path(path, given, args.kind)
        lines = [f"  {line}" for line in found.lines]
        for place, command in enumerate(found.commands):
            lines.append(f"{'Or:  ' if place else 'Next:'} {command}")
        print("\n".join(map(_visible, lines)), flush=True)
        all_read &= found.is_read
    return all_read


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(_SafeFormatter())
    logging.root.addHandler(handler)
    try:
        return 0 if _inspect(_parse(sys.argv[1:] if argv is None else argv)) else 1
    except InputError as error:
        print(_visible(f"Error: {error}"), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    finally:
        logging.root.removeHandler(handler)


if __name__ == "__main__":
    sys.exit(main())
