"""A stand-in for LDC's sph2pipe, which Kaldi's data dirs call and conda-forge's Kaldi lacks."""

import argparse
import math
import shutil
import signal
import sys
from pathlib import Path

import soundfile

from asmlid.utils.audio.reader import open_audio
from asmlid.utils.audio.samples import pcm16
from asmlid.utils.audio.sources import Spool
from asmlid.utils.errors import AudioError

_FORMATS = {"wav": "WAV", "rif": "WAV", "sph": "NIST", "au": "AU", "aif": "AIFF", "mac": "AIFF", "raw": "RAW"}


def main() -> None:
    """Run as a program."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    options = parse(sys.argv[1:])
    try:
        converted = convert(options)
    except AudioError as error:
        sys.exit(f"sph2pipe: {error}")
    converted.file.seek(0)
    with options.output or sys.stdout.buffer as output:
        shutil.copyfileobj(converted.file, output)


def parse(arguments: list[str]) -> argparse.Namespace:
    """Read `[-t|-s BEGIN:END] [-c 1|2] [-p|-u|-a] [-f FORMAT] INPUT [OUTPUT]`."""
    parser = argparse.ArgumentParser("sph2pipe", description="asmlid's stand-in for sph2pipe", add_help=False)
    parser.add_argument("-t", dest="seconds", type=_range, metavar="BEGIN:END")
    parser.add_argument("-s", dest="samples", type=_range, metavar="BEGIN:END", default=(0, math.inf))
    parser.add_argument("-c", dest="channel", type=int, choices=(1, 2))
    for flag, coding in (("-p", "PCM_16"), ("-u", "ULAW"), ("-a", "ALAW")):
        parser.add_argument(flag, dest="coding", action="store_const", const=coding)
    parser.add_argument("-f", dest="format", choices=_FORMATS, default="sph")
    parser.add_argument("input", type=Path)
    parser.add_argument("output", type=argparse.FileType("wb"), nargs="?")
    options = parser.parse_args(arguments)
    if options.format == "raw" and not options.coding:
        parser.error("-f raw needs one of -p, -u and -a")
    return options


def convert(options: argparse.Namespace) -> Spool:
    """What sph2pipe would write. Samples are 16-bit unless the options say otherwise."""
    output = Spool()
    with open_audio(options.input) as sound:
        begin, end = (time * sound.rate for time in options.seconds) if options.seconds else options.samples
        # Like sph2pipe, this gives a mono file's one channel whichever is asked for.
        picked = options.channel and sound.channels > 1
        columns = slice(options.channel - 1, options.channel) if picked else slice(None)
        form = (sound.rate, 1 if picked else sound.channels, options.coding or "PCM_16")
        with soundfile.SoundFile(output.file, "w", *form, format=_FORMATS[options.format]) as writer:
            place = 0
            for rate, block in sound.decoded():
                if rate != sound.rate:
                    raise AudioError(f"{options.input}: is not SPHERE; use `asmlid to-wav`")
                first, last = (round(min(max(edge - place, 0), len(block))) for edge in (begin, end))
                writer.write(pcm16(block[first:last, columns]))
                if (place := place + len(block)) >= end:
                    break
    return output


def _range(text: str) -> tuple[float, float]:
    begin, end = text.split(":")
    return float(begin or 0), float(end or math.inf)


if __name__ == "__main__":
    main()
