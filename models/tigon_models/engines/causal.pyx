"""The default network on a CPU: `networks/causal.py` and its beam search, as compiled loops.

At this size, a graph's runtime spends more time between its operations than in them.
"""

from libc.math cimport INFINITY, expf, sqrtf
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from tigon_models.kernels.containers cimport Arena, Mark, TopK, offer, sort_best_first, top_k
from tigon_models.kernels.linear cimport (
    LayerNorm, Linear, add_scaled, dot, dots, log_softmax, mix, relu,
)

import numpy as np

from tigon_models.kernels.linear import shaped
from tigon_models.semantic_ids.trie import build_trie

cdef float NO_ITEM = -1e9  # the log-probability of a beam that found none


cdef Linear linear(weights, name, inputs, outputs):
    return Linear(weights[f"{name}.weight"], weights.get(f"{name}.bias"), inputs, outputs)


cdef LayerNorm norm(weights, name, width):
    return LayerNorm(weights[f"{name}.weight"], weights[f"{name}.bias"], width)


cdef class Layer:
    cdef Layer following
    cdef Py_ssize_t width, heads, head_width
    cdef LayerNorm attention_norm, feed_forward_norm
    cdef Linear query, key, value, output, inner, outer
    cdef const float[:, ::1] distance_bias, key_rows, value_rows

    def __cinit__(self, weights, config, history, depth):
        name, width, attended = f"layers.{depth}", config.width, config.heads * config.head_width
        self.width, self.heads, self.head_width = width, config.heads, config.head_width
        self.attention_norm = norm(weights, f"{name}.attention_norm", width)
        self.query = linear(weights, f"{name}.query", width, attended)
        self.output = linear(weights, f"{name}.output", attended, width)
        self.distance_bias = shaped(weights[f"{name}.distance_bias"], config.heads, history)
        self.feed_forward_norm = norm(weights, f"{name}.feed_forward.0", width)
        self.inner = linear(weights, f"{name}.feed_forward.1", width, config.feed_forward)
        self.outer = linear(weights, f"{name}.feed_forward.3", config.feed_forward, width)
        if depth + 1 < config.layers:
            self.following = Layer(weights, config, history, depth + 1)
            self.key = linear(weights, f"{name}.key", width, attended)
            self.value = linear(weights, f"{name}.value", width, attended)
        else:
            self.key_rows = shaped(weights[f"{name}.key.weight"], attended, width)
            self.value_rows = shaped(weights[f"{name}.value.weight"], attended, width)

    cdef int run(self, Arena arena, float* states, Py_ssize_t length) except -1 nogil:
        """Change [length, width] by this layer and those after it. The last needs one position."""
        cdef Py_ssize_t rows = 1 if self.following is None else length
        cdef Mark start = arena.mark()
        cdef float* changed = states + (length - rows) * self.width
        cdef float* values = self.attention_norm.apply(arena, states, length)
        if self.following is None:
            values = self.attend_last(arena, values, length)
        else:
            values = self.attend(arena, values, length)
        self.add(changed, self.output.apply(arena, values, rows, self.output.inputs), rows)
        arena.release(start)
        values = self.feed_forward_norm.apply(arena, changed, rows)
        values = self.inner.apply(arena, values, rows, self.width)
        relu(values, rows * self.inner.step)
        self.add(changed, self.outer.apply(arena, values, rows, self.inner.step), rows)
        arena.release(start)
        return 0 if self.following is None else self.following.run(arena, states, length)

    cdef void add(self, float* states, const float* changes, Py_ssize_t rows) noexcept nogil:
        cdef Py_ssize_t row
        for row in range(rows):
            add_scaled(states + row * self.width, changes + row * self.outer.step, 1, self.width)

    cdef float* attend(self, Arena arena, const float* normed, Py_ssize_t length) except NULL nogil:
        """Return what each position reads: [length, heads * head_width]."""
        cdef Py_ssize_t size = self.head_width, step = self.key.step, asking, head, at
        cdef float* queries = self.query.apply(arena, normed, length, self.width)
        cdef float* keys = self.key.apply(arena, normed, length, self.width)
        cdef float* values = self.value.apply(arena, normed, length, self.width)
        cdef float* read = arena.floats(length * self.heads * size)
        cdef float* out = read
        cdef float* weights = arena.floats(length)
        for asking in range(length):
            for head in range(self.heads):
                at = head * size
                dots(queries + asking * step + at, keys + at, asking + 1, step, size, weights)
                self.weigh(weights, head, asking + 1)
                mix(weights, values + at, asking + 1, step, size, out)
                out += size
        return read

    cdef float* attend_last(
        self, Arena arena, const float* normed, Py_ssize_t length
    ) except NULL nogil:
        """The same for the last position. The keys' weights go to its query, and the values' to
        its mix of the states, so that no position needs a key or a value."""
        cdef Py_ssize_t width = self.width, size = self.head_width, head, at
        cdef float* query = self.query.apply(arena, normed + (length - 1) * width, 1, width)
        cdef float* read = arena.floats(self.heads * size)
        cdef float* weights = arena.floats(length)
        cdef float* state = arena.floats(width)
        for head in range(self.heads):
            at = head * size
            mix(query + at, &self.key_rows[at, 0], size, width, width, state)
            dots(state, normed, length, width, width, weights)
            self.weigh(weights, head, length)
            mix(weights, normed, length, width, width, state)
            dots(state, &self.value_rows[at, 0], size, width, width, read + at)
        return read

    cdef int weigh(self, float* products, Py_ssize_t head, Py_ssize_t count) except -1 nogil:
        """Turn a query's products with the keys up to its own into weights."""
        cdef float scale = 1 / sqrtf(self.head_width), highest = -INFINITY, total = 0
        cdef Py_ssize_t i
        for i in range(count):
            products[i] = products[i] * scale + self.distance_bias[head, count - 1 - i]
            highest = max(highest, products[i])
        for i in range(count):
            products[i] = expf(products[i] - highest)
            total += products[i]
        for i in range(count):
            products[i] /= total
        return 0


cdef class Encoder:
    cdef Py_ssize_t width
    cdef bint text_input, code_input, gap_tokens, request_time
    cdef const float[:, ::1] codes, gaps, request_tokens
    cdef const int64_t[::1] code_offsets
    cdef LayerNorm input_norm, norm
    cdef Layer layers
    cdef Linear request_inner, request_outer

    def __cinit__(self, weights, config, dimensions):
        self.width = width = config.width
        self.text_input, self.code_input = config.text_input, config.code_input
        self.gap_tokens, self.request_time = config.gap_tokens, config.request_time
        tokens, inner = dimensions.gap_token_count, config.feed_forward
        self.code_offsets = np.cumsum([0, *dimensions.code_sizes], dtype=np.int64)
        self.codes = shaped(weights["codes.weight"], sum(dimensions.code_sizes), width)
        self.gaps = shaped(weights["gaps.weight"], tokens, width)
        self.input_norm = norm(weights, "input_norm", width)
        self.layers = Layer(weights, config, dimensions.history, 0)
        self.norm = norm(weights, "norm", width)
        self.request_tokens = shaped(weights["request_tokens.weight"], tokens, inner)
        self.request_inner = linear(weights, "request_inner", width, inner)
        self.request_outer = linear(weights, "request_outer", inner, width)

    def __call__(
        self,
        const float[:, :, ::1] vectors not None,
        const int64_t[:, :, :] codes not None,
        const int64_t[:, :] gaps not None,
        const int64_t[:, :] segments not None,
        const int64_t[:] request not None,
    ):
        """Return a `HistoryBatch`'s queries, and the states that the SID head reads."""
        cdef Py_ssize_t width = self.width, end = vectors.shape[1], history, first, at, level
        cdef Arena arena = Arena()
        cdef Mark start = arena.mark()
        cdef float* states
        cdef float* state
        cdef float length
        if vectors.shape[2] != width:
            raise ValueError(f"vectors have {vectors.shape[2]} values, and need {width}")
        results = np.zeros((2, vectors.shape[0], width), dtype=np.float32)
        cdef float[:, :, ::1] out = results
        with nogil:
            for history in range(vectors.shape[0]):
                first = end - 1
                while first > 0 and segments[history, first - 1] == segments[history, end - 1]:
                    first -= 1
                states = arena.zeros((end - first) * width)
                for at in range(first, end):
                    state = states + (at - first) * width
                    add_scaled(state, &vectors[history, at, 0], self.text_input, width)
                    if self.gap_tokens:
                        add_scaled(state, &self.gaps[gaps[history, at], 0], 1, width)
                    for level in range(codes.shape[2] if self.code_input else 0):
                        add_scaled(
                            state,
                            &self.codes[codes[history, at, level] + self.code_offsets[level], 0],
                            1,
                            width,
                        )
                state = self.last_state(arena, states, end - first, request[history])
                memcpy(&out[1, history, 0], state, width * sizeof(float))
                length = max(sqrtf(dot(state, state, width)), 1e-12)
                add_scaled(&out[0, history, 0], state, 1 / length, width)
                arena.release(start)
        return results[0], results[1]

    cdef float* last_state(
        self, Arena arena, float* states, Py_ssize_t length, int64_t request
    ) except NULL nogil:
        cdef float* inner
        states = self.input_norm.apply(arena, states, length)
        self.layers.run(arena, states, length)
        states = self.norm.apply(arena, states + (length - 1) * self.width, 1)
        if self.request_time:
            inner = self.request_inner.apply(arena, states, 1, 0)
            add_scaled(inner, &self.request_tokens[request, 0], 1, self.request_inner.outputs)
            relu(inner, self.request_inner.outputs)
            add_scaled(states, self.request_outer.apply(arena, inner, 1, 0), 1, self.width)
        return states


cdef class Level:
    """The SID head at one level of the trie, where it scores the children of a node."""

    cdef Level above
    cdef Py_ssize_t width, depth, fanout
    cdef Linear inner
    cdef const float[:, ::1] outer, prefixes
    cdef const float[::1] bias
    cdef const int32_t[::1] offsets  # [parents + 1], of their first children
    cdef const int32_t[::1] code, parent  # [children]

    def __cinit__(self, weights, width, sizes, trie):
        """`trie` ends with this level."""
        self.width, self.depth, level = width, len(trie) - 1, trie[len(trie) - 1]
        depth, size = self.depth, sizes[self.depth]
        self.inner = linear(weights, f"code_inner.{depth}", width, width)
        self.outer = shaped(weights[f"code_outer.{depth}.weight"], size, width)
        self.bias = shaped(weights[f"code_outer.{depth}.bias"], size)
        if depth + 1 < len(sizes):
            self.prefixes = shaped(weights[f"prefixes.{depth}.weight"], size, width)
        self.offsets = np.append(level.first_child, len(level.code)).astype(np.int32)
        self.code, self.parent = level.code.astype(np.int32), level.parent.astype(np.int32)
        self.fanout = level.fanout
        if depth:
            self.above = Level(weights, width, sizes, trie[:depth])

    cdef int add_prefix(self, float* hidden, Py_ssize_t node) except -1 nogil:
        add_scaled(hidden, &self.prefixes[self.code[node], 0], 1, self.width)
        return 0 if self.above is None else self.above.add_prefix(hidden, self.parent[node])

    cdef int branch(
        self, const float* inner, Py_ssize_t node, float* hidden, float* out
    ) except -1 nogil:
        """Put out the log-probability of each child. `hidden` is room for one state."""
        cdef Py_ssize_t first = self.offsets[node], count = self.offsets[node + 1] - first, i, code
        if count == 1:
            out[0] = 0
            return 0
        memcpy(hidden, inner, self.width * sizeof(float))
        if self.above is not None:
            self.above.add_prefix(hidden, node)
        relu(hidden, self.width)
        if count == self.outer.shape[0]:
            dots(hidden, &self.outer[0, 0], count, self.width, self.width, out)
        for i in range(count):
            code = self.code[first + i]
            if count != self.outer.shape[0]:
                out[i] = dot(hidden, &self.outer[code, 0], self.width)
            out[i] += self.bias[code]
        log_softmax(out, count)
        return 0

    cdef TopK* search(self, Arena arena, const float* state, const int64_t[::1] widths) except NULL:
        """Return the beam after this level, best first."""
        cdef TopK* beam = top_k(arena, widths[self.depth])
        cdef TopK* before = top_k(arena, 1)
        cdef float* inner = self.inner.apply(arena, state, 1, 0)
        cdef float* hidden = arena.floats(self.width)
        cdef float* steps = arena.floats(self.fanout)
        cdef Py_ssize_t i, node, child
        if self.above is None:
            offer(before, 0, 0)
        else:
            before = self.above.search(arena, state, widths)
        for i in range(before.size):
            if before.best[i].score < beam.floor:  # no child is likelier than its parent
                break
            node = before.best[i].key
            self.branch(inner, node, hidden, steps)
            for child in range(self.offsets[node], self.offsets[node + 1]):
                offer(beam, before.best[i].score + steps[child - self.offsets[node]], child)
        sort_best_first(beam)
        return beam

    cdef int score(
        self, Arena arena, const float* state, int64_t* nodes, Py_ssize_t count, float* totals
    ) except -1 nogil:
        """Add each node's log-probability to its total. The nodes are overwritten."""
        cdef float* inner = self.inner.apply(arena, state, 1, 0)
        cdef float* hidden = arena.floats(self.width)
        cdef float* steps = arena.floats(self.fanout)
        cdef Py_ssize_t i, parent = -1
        for i in range(count):
            if self.parent[nodes[i]] != parent:
                parent = self.parent[nodes[i]]
                self.branch(inner, parent, hidden, steps)
            totals[i] += steps[nodes[i] - self.offsets[parent]]
            nodes[i] = parent
        return 0 if self.above is None else self.above.score(arena, state, nodes, count, totals)


cdef class SidHead:
    """What `networks/generator.py` does, but only for the codes that the trie has."""

    cdef Level leaves

    def __cinit__(self, weights, config, dimensions, warm_codes):
        self.leaves = Level(weights, config.width, dimensions.code_sizes, build_trie(warm_codes))

    def generate(self, states, widths):
        """It keeps the GIL, which would take longer to get back than the search does."""
        cdef const float[:, ::1] inputs = shaped(states, len(states), self.leaves.width)
        cdef const int64_t[::1] beams = np.array(widths, dtype=np.int64)
        shape = inputs.shape[0], beams[self.leaves.depth]
        rows, scores = np.empty(shape, dtype=np.int64), np.empty(shape, dtype=np.float32)
        cdef int64_t[:, ::1] found = rows
        cdef float[:, ::1] totals = scores
        cdef Py_ssize_t history, i
        cdef TopK* beam
        for history in range(inputs.shape[0]):
            arena = Arena()
            beam = self.leaves.search(arena, &inputs[history, 0], beams)
            for i in range(beam.k):
                found[history, i] = beam.best[i].key if i < beam.size else 0
                totals[history, i] = beam.best[i].score if i < beam.size else NO_ITEM
        return rows, scores

    def score(self, states, rows):
        cdef const float[:, ::1] inputs = shaped(states, len(rows), self.leaves.width)
        cdef int64_t[:, ::1] nodes = np.array(rows, dtype=np.int64, order="C")
        scores = np.zeros((nodes.shape[0], nodes.shape[1]), dtype=np.float32)
        cdef float[:, ::1] totals = scores
        cdef Arena arena = Arena()
        cdef Py_ssize_t history, count = nodes.shape[1]
        with nogil:
            for history in range(nodes.shape[0] if count else 0):
                self.leaves.score(
                    arena, &inputs[history, 0], &nodes[history, 0], count, &totals[history, 0]
                )
        return scores
