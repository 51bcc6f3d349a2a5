// Scales, ticks and axes for the SVG charts.

const CHART_MARGIN = { left: 62, right: 16, top: 12, bottom: 40 };

// Round values from `low` to `high`, about `count` of them.
function roundTicks(low, high, count) {
  const rough = (high - low) / Math.max(count, 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough);
  const first = Math.ceil(low / step);
  return upTo(Math.floor(high / step) - first + 1).map((n) => (first + n) * step);
}

// An axis has `place`, from a value to a fraction of its length, and `ticks`, given room for so many.
function linearAxis(high, label, title, unit = 1) {
  const ticks = (count) => roundTicks(0, high / unit, count).map((tick) => tick * unit);
  return { place: (value) => value / high, ticks, label, title };
}

function logAxis(low, high, base, label, title) {
  const [from, to] = [low, high].map((value) => Math.log(value) / Math.log(base));
  const first = Math.ceil(from - 1e-9);
  const powers = upTo(Math.floor(to + 1e-9) - first + 1).map((n) => base ** (first + n));
  const ticks = (count) => powers.filter((_, n) => n % Math.ceil(powers.length / (count + 1)) === 0);
  return { place: (value) => Math.log(value / low) / Math.log(high / low), ticks, label, title, low, high };
}

// `marks(x, y)` draws the data, given the functions that turn its values into pixels.
function chart(description, across, up, marks, whenDrawn) {
  const frame = html("div", { class: "chart", role: "img", "aria-label": description });
  return whenSized(frame, (width, height) => {
    const { left, top } = CHART_MARGIN;
    const [right, bottom] = [width - CHART_MARGIN.right, height - CHART_MARGIN.bottom];
    const x = (value) => left + across.place(value) * (right - left);
    const y = (value) => bottom - up.place(value) * (bottom - top);
    const grid = [
      across
        .ticks((right - left) / 70)
        .map((tick) => [
          svg("path", { d: `M${x(tick)},${top}V${bottom}` }),
          svg("text", { x: x(tick), y: bottom + 16, class: "middle" }, across.label(tick)),
        ]),
      up
        .ticks((bottom - top) / 36)
        .map((tick) => [
          svg("path", { d: `M${left},${y(tick)}H${right}` }),
          svg("text", { x: left - 7, y: y(tick) + 4, class: "end" }, up.label(tick)),
        ]),
      svg("text", { x: (left + right) / 2, y: height - 5, class: "middle" }, across.title),
      svg(
        "text",
        { transform: `translate(14 ${(top + bottom) / 2}) rotate(-90)`, class: "middle" },
        up.title,
      ),
    ];
    setChildren(frame, svg("svg", null, svg("g", { class: "grid" }, grid), marks(x, y)));
    whenDrawn?.(frame);
  });
}

function polyline(points, classes) {
  return svg("polyline", { points: points.join(" "), class: classes });
}

// How a sum changes over time, as [time, level] after each change. A span is [start, end, amount].
function levelsOverTime(spans) {
  const changes = spans.flatMap(([start, end, amount]) => [
    [start, amount],
    [end, -amount],
  ]);
  changes.sort((a, b) => a[0] - b[0] || a[1] - b[1]);
  let level = 0;
  return changes.map(([time, amount]) => [time, (level += amount)]);
}
