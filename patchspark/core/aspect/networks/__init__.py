"""The networks behind the presets."""

from patchspark.core.aspect.networks.base import RatioNetwork
from patchspark.options.aspect import AspectNetwork


def build_network(options: AspectNetwork, *, blank: bool = False) -> RatioNetwork:
    """With `blank`, skip the pretrained weights that a saved model is about to replace."""
    # Imported here because timm, which only the paper's networks need, takes seconds to load.
    if options.preset == "dinov2":
        from patchspark.core.aspect.networks.stretch import StretchNetwork

        return StretchNetwork(options.backbone, options.blocks)
    from patchspark.core.aspect.networks.paper import paper_network

    return paper_network(options, pretrained=not (blank or options.from_scratch))
