"""The sources that most requests run: the network's, the history's and the counts'."""

from libc.math cimport powf
from libc.stdint cimport int64_t

from tigon_models.counts.pairs cimport AFTER, BEFORE, NEXT, Pair, Pairs
from tigon_models.counts.trends cimport SPANS
from tigon_models.kernels.containers cimport (
    OrderedSet, TopK, add, offer, reserve, sort_best_first, top_k,
)
from tigon_models.ranking.candidates cimport RECENT, Candidates
from tigon_models.ranking.pipeline cimport CandidateSource
from tigon_models.search.eligible cimport allows
from tigon_models.search.vector_index cimport VectorIndex

from tigon_models.engines.base import LOWEST_LOG_PROBABILITY
from tigon_models.semantic_ids.trie import fit_widths


cdef enum:
    NEWEST = 20  # of the user's own items, and
    FAVOURITES = 60
    NEIGHBOURS = 45
    DEPTH = 48  # so many of an item's neighbours in the training log get its vote

cdef float FAVOURITE_DECAY = 0.97  # for each visit since
cdef float WEAKEST_VOTE = 0.1  # of the newest item's
cdef float LOWEST = LOWEST_LOG_PROBABILITY
cdef int[7] TRENDING = [8, 15, 15, 10, 15, 8, 0]  # for each half-life


cdef int put_best(Candidates table, const TopK* top) except -1 nogil:
    cdef Py_ssize_t i
    for i in range(top.size):
        table.put(top.best[i].key)
    return 0


cdef class Beam(CandidateSource):
    """The items whose semantic IDs the network generates. It comes first in any mode."""

    label = "generated"
    cdef object _default_widths

    def __init__(self, model):
        super().__init__(model)
        self._default_widths = self._widths(model.manifest.defaults.beam)

    def _widths(self, beam):
        manifest = self.model.manifest
        widths = manifest.defaults.level_widths if beam == manifest.defaults.beam else None
        widths = widths or [beam] * len(manifest.trie_nodes)
        return fit_widths(widths, manifest.trie_nodes, manifest.trie_fanouts)

    def prepare(self, tables, encoding):
        if tables[0].beam is None:  # a later tier comes alone, and with its beam
            self.generate(tables, encoding, tables[0].request.beam)
        cdef Candidates table
        for table in tables:
            table.beam_rows, table.beam_scores = table.beam

    def generate(self, tables, encoding, beam):
        is_default = beam == self.model.manifest.defaults.beam
        widths = self._default_widths if is_default else self._widths(beam)
        rows, scores = self.model.engine.generate(encoding, widths)
        for position, table in enumerate(tables):
            table.beam = rows[position, :beam], scores[position, :beam]

    cdef int add_to(self, Candidates table) except -1 nogil:
        cdef Py_ssize_t i
        table.log_probabilities = table.arena.floats(table.beam_rows.shape[0])
        table.generated = 0
        for i in range(table.beam_rows.shape[0]):
            if table.beam_scores[i] > LOWEST:
                table.beam_floor = table.beam_scores[i]
                table.put(table.beam_rows[i])
                if table.generated < table.found.size:
                    table.log_probabilities[table.generated] = table.beam_scores[i]
                    table.generated = table.found.size
        return 0


cdef class Given(CandidateSource):
    """Every warm item of a request's `candidates`, or of the history with `only_seen`."""

    label = "dense"

    cdef int add_to(self, Candidates table) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(table.eligible.listed.size):
            if table.eligible.listed.keys[i] < table.eligible.warm_count:
                table.put(table.eligible.listed.keys[i])
        return 0


cdef class Dense(CandidateSource):
    """The warm items nearest to the network's query."""

    label, margin = "dense", 0
    cdef VectorIndex _index
    cdef Py_ssize_t _margin

    def __init__(self, model):
        super().__init__(model)
        self._index, self._margin = model.catalogue.warm_index, self.margin

    cdef int add_to(self, Candidates table) except -1 nogil:
        return put_nearest(table, self._index, table.pool + self._margin)


class WideDense(Dense):
    """For a scorer that reorders, and so needs more items than there are positions."""

    margin = 20


cdef class Cold(CandidateSource):
    """The cold items. They rank by cosine among themselves, so the nearest few stand for all."""

    label = "new"
    cdef VectorIndex _bundled, _registered

    def __init__(self, model):
        super().__init__(model)
        self._bundled, self._registered = model.catalogue.cold_indexes

    cdef int add_to(self, Candidates table) except -1 nogil:
        if table.eligible.cold:
            put_nearest(table, self._bundled, table.pool)
            put_nearest(table, self._registered, table.pool)
        return 0


cdef int put_nearest(Candidates table, VectorIndex index, Py_ssize_t count) except -1 nogil:
    return put_best(table, index.search(table.scratch, table.direction, count, table.eligible))


cdef class OwnItems(CandidateSource):
    """The newest items of the history, and those that the user comes back to most."""

    label = "history"

    cdef int add_to(self, Candidates table) except -1 nogil:
        cdef Py_ssize_t* events = <Py_ssize_t*>table.scratch.ints(table.events)  # newest first
        cdef Py_ssize_t count = 0, i
        for i in range(table.events - 1, -1, -1):
            events[count] = i
            count += allows(table.eligible, table.event_rows[i])
        for i in range(count if count <= NEWEST + FAVOURITES else NEWEST):
            table.put(table.event_rows[events[i]])
        if count <= NEWEST + FAVOURITES:
            return 0
        cdef OrderedSet rows = OrderedSet(NULL, 0, 0, NULL)
        cdef float* weights = table.scratch.zeros(count)
        cdef int64_t ago
        reserve(&rows, table.scratch, count)
        for i in range(count):
            ago = table.visits[table.events - 1] - table.visits[events[i]]
            weights[add(&rows, table.scratch, table.event_rows[events[i]])] += (
                powf(FAVOURITE_DECAY, min(ago, 1000)) + 0.1
            )
        cdef TopK* top = top_k(table.scratch, FAVOURITES)
        for i in range(rows.size):
            offer(top, weights[i], rows.keys[i])
        sort_best_first(top)
        return put_best(table, top)


cdef class Neighbours(CandidateSource):
    """The items that most often go with the recent ones: in training, and lately."""

    label = "co_occurrence"

    cdef int add_to(self, Candidates table) except -1 nogil:
        cdef Py_ssize_t recent = table.recent_rows.shape[0], i
        cdef Py_ssize_t live = 0 if table.is_past else table.model.recent_pairs.width
        cdef OrderedSet items = OrderedSet(NULL, 0, 0, NULL)
        cdef float* votes = table.scratch.zeros(recent * (live + DEPTH))
        cdef Pair* pairs = <Pair*>table.scratch.take(max(live, DEPTH), sizeof(Pair))
        cdef float strongest = 0
        cdef int64_t row
        reserve(&items, table.scratch, 512)
        for i in range(recent):
            strongest = max(strongest, table.recency[RECENT, i])
        for i in range(recent):
            if table.recency[RECENT, i] > strongest * WEAKEST_VOTE:
                vote(table, i, table.model.recent_pairs, live, pairs, &items, votes)
                vote(table, i, table.model.pairs, DEPTH, pairs, &items, votes)
        cdef TopK* top = top_k(table.scratch, NEIGHBOURS)
        for i in range(items.size):
            if votes[i] >= top.floor and votes[i] > 0:
                row = table.model.row_of_item[items.keys[i]]
                if allows(table.eligible, row):
                    offer(top, votes[i], row)
        sort_best_first(top)
        return put_best(table, top)


cdef inline float strength(const Pair* pair) noexcept nogil:
    return pair.weights[AFTER] + pair.weights[BEFORE] / 2 + pair.weights[NEXT]


cdef int vote(
    Candidates table, Py_ssize_t voter, Pairs counted, Py_ssize_t depth, Pair* pairs,
    OrderedSet* items, float* votes,
) except -1 nogil:
    """A recent pair is one among few, so each table's votes are shares of an item's own."""
    cdef int64_t item = table.model.item_of_row[table.recent_rows[voter]]
    cdef Py_ssize_t count = counted.read_one(item, table.model.trends.times[0], depth, pairs), i
    cdef float total = 5
    for i in range(count):
        total += strength(pairs + i)
    cdef float weight = table.recency[RECENT, voter] / total
    for i in range(count):
        votes[add(items, table.scratch, pairs[i].item)] += weight * strength(pairs + i)
    return 0


cdef class Trending(CandidateSource):
    """The leaders of each half-life, which can't be read as of a moment in the training log."""

    label = "trending"

    cdef int add_to(self, Candidates table) except -1 nogil:
        cdef Py_ssize_t span, rank, found
        for span in range(0 if table.is_past else SPANS):
            found = 0
            for rank in range(table.model.trends.leader_count):
                if found == TRENDING[span]:
                    break
                found += table.put(table.model.row_of_item[table.model.trends.leading[span, rank]])
        return 0
