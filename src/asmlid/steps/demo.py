"""`asmlid prepare-demo`, as a step that does nothing if its corpus is still there."""

from pathlib import Path

from asmlid.utils.files import read_table
from asmlid.utils.stamps import Builder, Workspace
from asmlid.utils.stamps.code import PACKAGE


def synthesise(
    builder: Builder,
    out: Path,
    languages: list[str],
    train_size: int,
    test_size: int,
    test_seconds: float | None,
) -> None:
    """Write `train` and `test`, with so many utterances of each language."""

    def make(_: Workspace) -> None:
        from asmlid.local.corpora.demo import prepare_demo

        prepare_demo(
            out,
            languages=languages,
            train_utterances=train_size,
            test_utterances=test_size,
            test_seconds=test_seconds,
        )

    tables = [out / name / "wav.scp" for name in ("train", "test")]
    whole = all(
        table.exists() and all(Path(wav).exists() for wav in read_table(table).values()) for table in tables
    )
    # wav.scp names the folder, so a corpus that has moved is written again.
    settings = [str(out.resolve()), languages, train_size, test_size, test_seconds]
    builder.build(
        out, make, settings, again=not whole, sentences=PACKAGE / "local/corpora/demo_sentences.toml"
    )
