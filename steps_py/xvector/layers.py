"""The x-vector network in nnet3's configuration language, which Kaldi's recipes make from an xconfig."""

KALDI_WIDTH = 512
EMBEDDING_OUTPUT = "output-node name=output input=tdnn6.affine\n"

_CONTEXTS = ((-2, -1, 0, 1, 2), (-2, 0, 2), (-3, 0, 3), (0,), (0,))


def network_config(features: int, width: int, languages: int, longest: int) -> str:
    """Five frame layers, statistics of up to `longest` frames, two segment layers and a softmax."""

    def scaled(size: int) -> int:
        return max(2, size * width // KALDI_WIDTH)

    # At Kaldi's ranks, the natural gradient would cost a narrow layer more than the layer itself does.
    affine = f"NaturalGradientAffineComponent rank-in={max(4, scaled(20))} rank-out={scaled(80)}"

    def hidden(name: str, source: str, inputs: int, outputs: int) -> str:
        return (
            _node(
                f"{name}.affine", source, f"{affine} input-dim={inputs} output-dim={outputs} max-change=0.75"
            )
            + _node(
                f"{name}.relu",
                f"{name}.affine",
                f"RectifiedLinearComponent dim={outputs} self-repair-scale=1e-5",
            )
            + _node(name, f"{name}.relu", f"BatchNormComponent dim={outputs}")
        )

    text, source, size = f"input-node name=input dim={features}\n", "input", features
    for number, offsets in enumerate(_CONTEXTS, 1):
        spliced = f"Append({', '.join(f'Offset({source}, {offset})' for offset in offsets)})"
        outputs = scaled(1500) if number == len(_CONTEXTS) else width
        text += hidden(f"tdnn{number}", spliced if len(offsets) > 1 else source, len(offsets) * size, outputs)
        source, size = f"tdnn{number}", outputs
    pooling = f"input-dim={1 + 2 * size} left-context=0 right-context={longest} output-stddevs=true"
    output = f"input-dim={width} output-dim={languages} param-stddev=0 bias-stddev=0 max-change=1.5"
    return (
        text
        + _node("sums", source, f"StatisticsExtractionComponent input-dim={size} include-variance=true")
        + _node("statistics", "sums", f"StatisticsPoolingComponent {pooling} num-log-count-features=0")
        + hidden("tdnn6", "statistics", 2 * size, width)
        + hidden("tdnn7", "tdnn6", width, width)
        + _node("output.affine", "tdnn7", f"{affine} {output}")
        + _node("output.softmax", "output.affine", f"LogSoftmaxComponent dim={languages}")
        + "output-node name=output input=output.softmax objective=linear\n"
    )


def _node(name: str, source: str, component: str) -> str:
    node = f"component-node name={name} component={name} input={source}"
    return f"component name={name} type={component}\n{node}\n"
