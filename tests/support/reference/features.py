"""Each compiled feature in plain NumPy, as a function that gives its columns."""

import math

import numpy as np

from tigon_models.counts.trends import HALF_LIVES
from tigon_models.kinds import Kind, is_interest
from tigon_models.timestamps import DAY, HOUR, MINUTE


def _vectors(rows, model):
    return model.catalogue.unit_vectors.take(rows)


def _trend(table, model):
    return model.counts.trend(table.items, table.request.history.moment)


def _is_past(table, model):
    return table.request.history.moment < model.counts.log_end


def _per_item(name, items, model):
    return model.counts.item_arrays()[name][items].T


def cosine(table, model):
    return [_vectors(table.rows, model) @ table.query / model.manifest.network.temperature]


def beam_score(table, model):
    beam = {row: score for row, score in zip(*table.beam, strict=True) if score > -1e8}
    return [[beam.get(row, min(beam.values())) for row in table.rows]]


def network_view(table, model):
    recent, vectors = table.request.history.recent, _vectors(table.rows, model)
    cosines = vectors @ table.query
    trained = np.append(np.log1p(model.bundle.array("trained_events")), 0)
    return [
        cosines - cosines.max(),
        np.isin(table.rows, table.beam[0][table.beam[1] > -1e8]),
        vectors @ (recent.weights[0] @ _vectors(recent.rows, model)),
        trained.take(table.rows, mode="clip"),
    ]


def text_likeness(table, model):
    texts, recent = model.catalogue.texts, table.request.history.recent
    cosines = texts.take(recent.rows) @ texts.take(table.rows).T
    return [*recent.weights @ cosines, cosines.max(axis=0)]


def no_events(table, model):
    new = ~model.counts.trends.has_events(table.items)
    new &= ~np.isin(table.rows, table.request.history.rows)
    dislikes, impressions = _per_item("rejections", table.items, model)
    no_text = ~model.catalogue.texts.take(table.rows).any(axis=1)
    return [new, new & (no_text | (dislikes / 2 + impressions / 20 >= 1))]


def ratings(table, model):
    history = table.request.history
    means = model.bundle.array("ratings").take(table.items, mode="clip")
    rows, disliked = history.rows[-200:], history.kinds[-200:] == Kind.DISLIKE
    if not disliked.any():
        return [means, 0, 0, 0]
    cosines = _vectors(rows, model) @ _vectors(table.rows, model).T
    nearer = cosines[disliked].mean(axis=0) - cosines.mean(axis=0)
    return [means, np.mean(disliked), nearer, cosines[disliked].max(axis=0)]


def user(table, model):
    history, predict = table.request.history, table.request.predict
    times, events = history.timestamps, len(history.rows)
    opening = history.visits.searchsorted(history.visits[-1])
    spans = history.moment - times[-1], times[-1] - times[opening - 1], times[-1] - times[0]
    return [
        *map(math.log, (events, history.visits[-1] + 1, events - opening)),
        1 - len(set(history.rows)) / events,
        history.now is not None,
        *(math.log(max(seconds, 0) + 10) for seconds in spans),
        *(history.types[opening:].max() == number for number in (1, 2, 3)),
        *(predict == number for number in range(4)),
    ]


def _own_events(table):
    """Return each event's age in visits and in seconds, and whether its interest stands."""
    history = table.request.history
    liked = is_interest(history.kinds) if history.liked is None else history.liked
    ages = np.maximum(history.moment - history.timestamps, 0)
    return history.visits[-1] - history.visits, ages, liked


def _shares(amounts, events):
    if amounts is None or not (given := amounts > 0).any():
        return np.ones(events)
    return np.where(given, amounts / amounts[given].mean(), 1)


def own_counts(table, model):
    history, (ago, ages, liked) = table.request.history, _own_events(table)
    amounts = (_shares(each, len(ago)) for each in (history.quantities, history.values))
    decays = 0.9**ago, 0.5**ago, 0.5 ** (ages / HOUR), 0.5 ** (ages / (30 * DAY))
    weights = [
        *(liked * each for each in (1, *decays, *amounts)),
        ~is_interest(history.kinds),
        *(liked & (history.types == number) for number in range(4)),
    ]
    return np.log1p(np.array(weights) @ (history.rows[:, None] == table.rows))


def own_timing(table, model):
    history, (ago, ages, liked) = table.request.history, _own_events(table)
    columns = np.zeros((12, len(table)))
    for position, row in enumerate(table.rows):
        if len(events := np.flatnonzero(history.rows == row)):
            first, last, count = events[0], events[-1], liked[events].sum()
            interval = (ages[first] - ages[last]) / max(count - 1, 1)
            overdue = math.log((ages[last] + HOUR) / (interval + HOUR)) * (count > 1)
            columns[:, position] = [
                1,
                min(count / (history.visits[-1] + 1), 1) ** 0.5,
                *np.log(ages[[last, first]] + 10),
                math.log1p(ago[last]),
                ago[last] == 0,
                overdue,
                math.exp(-4 * overdue**2) * (count > 1),
                not is_interest(history.kinds[last]),
                *(history.types[last] == number for number in (1, 2, 3)),
            ]
    return columns


def freshness(table, model):
    history = table.request.history
    items, times = (
        model.catalogue.item_indexes.of_rows(history.rows[-30:]),
        history.timestamps[-30:],
    )
    picked = np.minimum(_per_item("first_times", items, model), times)
    ages = np.log(times - picked + 60)
    firsts = np.minimum(_per_item("first_times", table.items, model), history.moment)
    in_session = np.diff(times, append=history.moment)[::-1] <= 30 * MINUTE
    return [
        *(ages.mean(), ages[-1], math.log1p(in_session.cumprod().sum())),
        firsts > times[-1],
        np.log(np.abs(firsts - picked[-1]) + 60),
    ]


def trends(table, model):
    trend = _trend(table, model)
    return [*np.log((trend.counts + 0.05) / (trend.totals + 1)), *np.log(trend.totals + 1)]


def ages(table, model):
    trend, moment = _trend(table, model), table.request.history.moment
    as_of = moment if _is_past(table, model) else model.counts.trends.latest
    first = np.maximum(as_of - _per_item("first_times", table.items, model), 0)
    last = np.minimum(trend.ages, first)
    return [
        *np.log([last + 60, first + 60]),
        np.log1p(last * trend.counts[-1] / (first - last + DAY)),
        math.log(max(moment - as_of, 0) + 60),
        _is_past(table, model),
    ]


def type_rates(table, model):
    counts = _per_item("type_counts", table.items, model)
    return np.sqrt(np.minimum(counts / (_trend(table, model).counts[-1] + 10), 1))


def session_trends(table, model):
    if _is_past(table, model):
        return [0] * 8
    whole = _trend(table, model)
    later = model.counts.session_trends.read(table.items, model.counts.trends.latest)
    events, totals = (
        np.concatenate([part[:4], np.maximum(both[:4] - part[:4], 0)])
        for both, part in ((whole.counts, later.counts), (whole.totals, later.totals))
    )
    return np.log((events + 0.05) / (totals + 1))


def predicted_type(table, model):
    if (predict := table.request.predict) is None or predict >= 4:
        return [0]
    events = model.counts.trends.read(table.items).counts[-1]
    rarer = _per_item("type_counts", table.items, model)[1:]
    typed = rarer[predict - 1] if predict else events - rarer.sum(axis=0)
    return [np.log((typed + 0.5) / (events + 2))]


def habits(table, model):
    return model.bundle.array("habits").take(table.items, axis=0, mode="clip").T


def approval(table, model):
    events = model.counts.trends.read(table.items).counts[-1]
    kept = np.maximum(events - _per_item("type_counts", table.items, model)[0], 0)
    return [np.log((kept + 3) / (events + _per_item("rejections", table.items, model)[0] + 3))]


def shift(table, model):
    if _is_past(table, model):
        return [0]
    trend, usual = _trend(table, model), model.popularity.of(table.items) / model.popularity.total
    return [np.log((trend.counts + 2) / (trend.totals * usual + 2))[2:5].mean(axis=0)]


def live_popularity(table, model):
    span = list(HALF_LIVES).index(model.manifest.hybrid.popular_half_life)
    trend, popularity = model.counts.trends.read(table.items), model.popularity
    counts = 0.01 ** np.arange(len(HALF_LIVES) - span) @ trend.counts[span:]
    prior = 4 / (1 + trend.totals[span] / 200)
    return [np.log1p(counts + prior * popularity.of(table.items) / popularity.highest)]


def read_pairs(table, model):
    """Yield the recent items' neighbours and weights in the live table, then in the log's."""
    counts, rows = model.counts, table.request.history.recent.rows
    for pairs in (counts.recent_pairs, counts.pairs):
        neighbours, weights = pairs.read(
            model.catalogue.item_indexes.of_rows(rows), counts.trends.latest
        )
        yield neighbours, weights * (pairs is counts.pairs or not _is_past(table, model))


def co_occurrence(table, model):
    columns = []
    for neighbours, weights in read_pairs(table, model):
        shares = weights.sum(axis=2) / (weights.sum(axis=(1, 2))[:, None] + 10)
        for evidence in (*np.log1p(weights.transpose(2, 0, 1)), shares):
            said = (evidence[:, :, None] * (neighbours[:, :, None] == table.items)).sum(axis=1)
            columns += [*np.sqrt(table.request.history.recent.weights @ said)]
    return columns
