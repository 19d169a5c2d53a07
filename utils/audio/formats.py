"""The formats that are read, and how each is recognised."""

import re
from dataclasses import dataclass

from asmlid.utils.audio.sources import Arriving, UnreadableError, Window

DEMUXERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dss,dts,eac3,flac,flv,ircam,loas,matroska,mov,mp3,mpc,mpc8,mpeg,"
    "mpegts,ogg,qcp,rm,sox,tta,voc,w64,wav,wv"
)
"""The only ones of FFmpeg's that may be used. Each reads the one file that it is given, and nothing else."""

HEAD_BYTES = 512
"""How much of a file's start decides its format."""

ASF_HEADER = bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")
MATROSKA = b"\x1aE\xdf\xa3"
WAV = re.compile(rb"(RIFF|RIFX|RF64|BW64)....WAVE", re.DOTALL)
MP4 = re.compile(rb"....(ftyp|moov|mdat|wide|free)", re.DOTALL)
_OTHER_HEADERS = (b"NIST_1A", b"OggS", b"fLaC", b"FORM", b".snd", b"#!AMR", MATROSKA, ASF_HEADER)
_LINES = re.compile(rb"[\t\r -\xff]*\n[\t\r\n -\xff]*")


@dataclass(frozen=True)
class Coding:
    """How a stream without packets of its own is coded."""

    codec: str
    """FFmpeg's name."""
    rate: int
    frame_bytes: int
    """The fewest bytes that can be decoded alone."""
    channels: int = 1


@dataclass(frozen=True)
class Part:
    """One recording: a container for FFmpeg to open or, with a `coding`, the bare samples."""

    content: Window | Arriving
    coding: Coding | None = None


RAW = {
    **dict.fromkeys((".mu", ".mulaw", ".pcmu", ".ul", ".ulaw", ".ulw"), Coding("pcm_mulaw", 8000, 1)),
    **dict.fromkeys((".al", ".alaw", ".alw", ".pcma"), Coding("pcm_alaw", 8000, 1)),
    **dict.fromkeys((".slin", ".sln"), Coding("pcm_s16le", 8000, 2)),
    **{
        f".sln{rate // 1000}": Coding("pcm_s16le", rate, 2)
        for rate in (12000, 16000, 24000, 32000, 44100, 48000)
    },
    ".g722": Coding("g722", 16000, 1),
    ".gsm": Coding("gsm", 8000, 33),
}
"""Files without a header, by the suffixes that Asterisk, FreeSWITCH and SoX give them."""

SUFFIXES = frozenset(
    f".{name}"
    for name in re.findall(
        r"\w+",
        "aac ac3 aif aifc aiff amr au awb caf flac m4a m4b mka mp2 mp3 oga ogg opus sph spx w64 wav wma wv",
    )
) | frozenset(RAW)
"""Names that promise audio. Such a file that cannot be read is a fault, and not some other kind of file."""


def has_header(head: bytes) -> bool:
    """Whether a file starts as one of the common containers does."""
    return bool(head.startswith(_OTHER_HEADERS) or WAV.match(head) or MP4.match(head))


def is_text(head: bytes) -> bool:
    """Whether a file starts with lines of mostly ASCII, as a playlist or Visual Studio's `.sln` does."""
    # In mu-law and A-law, about half of all bytes look like ASCII.
    return (
        not has_header(head) and bool(_LINES.fullmatch(head)) and sum(b < 128 for b in head) > 0.7 * len(head)
    )


def may_be_raw(head: bytes) -> bool:
    """Whether a file that is said to have no header starts as if that were so."""
    return not (has_header(head) or head.startswith(b"ID3") or is_text(head))


def check_whole(stated: float, found: float) -> None:
    """Refuse audio with much fewer seconds than it states. Codecs and SoX miss by a frame or so."""
    if stated - found > 0.2 + 0.01 * stated:
        raise UnreadableError(f"is truncated: it states {stated:.1f} s and holds {found:.1f} s")
