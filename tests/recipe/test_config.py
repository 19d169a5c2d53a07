import re

import pytest
from commands import ALL_SYSTEMS, ROOT

from asmlid.kinds import KINDS, kind_class
from asmlid.tables import Chain, complete_config, named_tokenizer
from asmlid.utils.config import schema
from asmlid.utils.config.load import CONF_DIR, load_config
from asmlid.utils.errors import ConfigError


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "c.toml").write_bytes(text.encode(encoding))
    return complete_config(load_config(str(tmp_path / "c.toml")))


@pytest.mark.parametrize("path", sorted(CONF_DIR.glob("*.toml")), ids=lambda path: path.stem)
def test_shipped_configurations_load_and_their_tables_name_real_systems(path):
    config = complete_config(load_config(path.stem))
    assert {*ALL_SYSTEMS, "encoder", *config.run.systems} <= set(config.systems)
    assert all(row.system in config.run.systems for table in config.tables.values() for row in table.rows)


def test_the_defaults_are_the_papers_and_lre96_has_kaldis_sizes():
    pasm, extractor = named_tokenizer(load_config(), "pasm"), named_tokenizer(load_config("lre96"), "ivector")
    assert (pasm.units, pasm.states, pasm.gaussians) == (128, 3, 32)
    assert {"pasm-svm", "pasm-lattice", "ivector"} < set(load_config("lre96").run.systems)
    assert (extractor.gaussians, extractor.dimension, extractor.vtln) == (2048, 600, True)


def test_layers_and_likeness(tmp_path):
    config = load(
        tmp_path, 'extends = "tiny"\r\n[tokenizers.small]\r\nlike = "pasm"\r\nunits = 8\r\n', "utf-8-sig"
    )
    assert config.tokenizers["small"] == complete_config(load_config("tiny")).tokenizers["pasm"] | {
        "units": 8
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "[tokenizers.pasm]\ngausians = 8",
            r"\[tokenizers.pasm\]: unknown key `gausians`; did you mean `gaussians`",
        ),
        ("[tokenisers.pasm]\nunits = 8", "did you mean `tokenizers`"),
        ("[data]\nsample_rte = 8000", "did you mean `sample_rate`.*data"),
        ("[systems.pasm-svm]\norder = 4", r"\[systems.pasm-svm\].*<= 3.*order"),
        ('[systems.pasm-svm]\norder = "2"', "Expected `int`, got `str`"),
        ('[systems.pasm-svm]\ntokenizer = "pasn"', "did you mean `pasm`"),
        ('[systems.default]\ntokenizer = "pasm"', "another kind"),
        ('[tokenizers.pasm]\nstart = "pasm"', "circle"),
        ("[systems.default]\nshares = [0, 0, 0, 0]", "needs a part above 0"),
        ('[systems.a]\nlike = "a"', "leads back"),
        ('[systems."../a"]\nlike = "pprlm"', "becomes a folder"),
        ('[systems.a]\nkind = "fusion"\nsystems = ["gmm", "gnm"]', "did you mean `gmm`"),
        ("[systems.a]\norder = 2", "kind"),
        ('extends = "c.toml"', "extends itself"),
        ("[data\n", "line 1"),
        ('[run]\nbaseline = "ivectr"', r"\[run\].*did you mean `ivector`"),
        ('[tables.t]\ntitle = "T"\nrows = [{label = "L", system = "pprml"}]', r"\[tables.t\].*`pprlm`"),
        ('[systems.a]\ntokenizer = "network"\nclassifier = "ngram"', "do not fit.*posteriors.*n-gram counts"),
        ('[systems.a]\nlike = "ivector"\nclassifier = "ridge"\nmix_up = 1', "unknown key `mix_up`"),
        ("[systems.pasm-svm]\nparallel = true", "another kind"),
        ('[systems.a]\nkind = "external"', "missing required field `file`"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(ConfigError, match=message):
        load(tmp_path, text)


def test_every_setting_is_documented():
    page = (ROOT / "docs/configuration.md").read_text()
    keys = {key for kind in vars(schema).values() for key in getattr(kind, "__struct_fields__", ())}
    kinds = [Chain, *(kind_class(role, name) for role in KINDS for name in KINDS[role])]
    keys |= {key for kind in kinds for key in schema.setting_names(kind)}
    assert keys - set(re.findall(r"\w+", " ".join(re.findall(r"`[^`\n]+`", page)))) == set()
