// Reads Prometheus's text format, and answers the few questions that the page has of it.

const SAMPLE = /^(tigon_\w+)(?:\{(.*)\})? (\S+)$/gm;
const LABEL = /(\w+)="((?:[^"\\]|\\.)*)"/g;

const total = (samples) => samples.reduce((sum, sample) => sum + sample.value, 0);

export class Scrape {
  constructor(samples, seconds) {
    this.samples = samples; // by series
    this.seconds = seconds; // when it was taken; for a difference, how long it covers
  }

  static parse(text, seconds) {
    const samples = new Map();
    for (const [, name, labelText = "", value] of text.matchAll(SAMPLE)) {
      const pairs = [...labelText.matchAll(LABEL)].map((match) => match.slice(1));
      samples.set(name + labelText, { name, labels: Object.fromEntries(pairs), value: +value });
    }
    return new Scrape(samples, seconds);
  }

  /** How much each series has grown. */
  since(earlier) {
    const grown = new Map();
    for (const [series, sample] of this.samples) {
      const before = earlier.samples.get(series)?.value ?? 0;
      grown.set(series, { ...sample, value: sample.value - before });
    }
    return new Scrape(grown, this.seconds - earlier.seconds);
  }

  select(name, wanted = () => true) {
    return [...this.samples.values()].filter((s) => s.name === name && wanted(s.labels));
  }

  sum(name, wanted) {
    return total(this.select(name, wanted));
  }

  /** Interpolate within a bucket of some histograms' sum, as Prometheus does. NaN if it is empty. */
  quantile(share, name, wanted) {
    const byBound = Map.groupBy(
      this.select(`${name}_bucket`, wanted),
      ({ labels }) => +labels.le.replace("Inf", "Infinity"),
    );
    const buckets = [...byBound]
      .map(([bound, samples]) => ({ bound, count: total(samples) }))
      .sort((a, b) => a.bound - b.bound);
    const rank = share * buckets.at(-1)?.count;
    if (!(rank > 0)) return NaN;
    const index = buckets.findIndex((bucket) => bucket.count >= rank);
    const [low, high] = [buckets[index - 1] ?? { bound: 0, count: 0 }, buckets[index]];
    if (high.bound === Infinity) return low.bound;
    return low.bound + ((high.bound - low.bound) * (rank - low.count)) / (high.count - low.count);
  }
}
