from tigon_models.catalogue.live import LiveCatalogue
from tigon_models.counts.live import Counts

class Snapshot:
    def __init__(self, catalogue: LiveCatalogue, counts: Counts) -> None: ...
