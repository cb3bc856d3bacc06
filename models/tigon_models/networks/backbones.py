"""Backbones by name."""

from tigon_models.networks.architecture import Dimensions, NetworkConfig
from tigon_models.networks.base import Network
from tigon_models.networks.causal import CausalNetwork
from tigon_models.networks.t5 import T5Network

BACKBONES: dict[str, type[Network]] = {"causal": CausalNetwork, "t5": T5Network}


def build_network(config: NetworkConfig, dimensions: Dimensions) -> Network:
    return BACKBONES[config.backbone](config, dimensions)
