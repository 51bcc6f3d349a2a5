// Arithmetic on lists, and quantities as text.

const sum = (values) => values.reduce((a, b) => a + b, 0);
const largest = (values, floor = 0) => values.reduce((a, b) => Math.max(a, b), floor);
const smallest = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const ratio = (part, whole) => (whole > 0 ? part / whole : 0);
const upTo = (count) => Array.from({ length: count }, (_, n) => n);
// The next or previous item, going round at the ends. `current` is -1 before the first step.
const stepThrough = (items, current, step) => items.at(Math.max(current + step, -1) % items.length);

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

const significant = (value, digits = 3) => String(Number(value.toPrecision(digits)));

function withUnit(value, units, step, digits) {
  let unit = 0;
  for (; Math.abs(value) >= 999.5 && unit < units.length - 1; unit++) value /= step;
  return `${significant(value, digits)}\u00a0${units[unit]}`;
}

const format = {
  time: (seconds, digits) => (seconds ? withUnit(seconds * 1e9, ["ns", "µs", "ms", "s"], 1000, digits) : "0"),
  bytes: (bytes) => withUnit(bytes, ["B", "KiB", "MiB", "GiB"], 1024),
  operations: (count) => withUnit(count, ["op", "kop", "Mop", "Gop", "Top"], 1000),
  rate: (perSecond) => `${format.operations(perSecond)}/s`,
  bandwidth: (perSecond) => `${significant(perSecond / 1e9)}\u00a0GB/s`,
  percent: (share) => `${(100 * share).toFixed(Math.abs(share) < 0.0995 ? 1 : 0)}%`,
  times: (factor) => `${factor.toFixed(factor < 10 ? 2 : 1)}×`,
  count: (count, noun) => `${count}\u00a0${noun}${count === 1 ? "" : "s"}`,
  tensor: (tensor) => `${tensor.dtype}[${tensor.shape.join(",\u00a0")}]`,
};
