// The projected speed-up against the number of cores, and what the projection assumes.

function scalingView(report) {
  const { projections, assumptions } = report.profile;
  const title = "Projected speed-up";
  const points = projections.filter((point) => point.cores >= 1 && point.speedup > 0);
  if (!points.length) return card("scaling", title, null, note("This profile holds no projection."));

  const measured = points.filter((point) => point.measured_seconds);
  const measuredSpeedup = (point) => (point.seconds * point.speedup) / point.measured_seconds;
  const mostCores = largest(
    points.map((point) => point.cores),
    2,
  );
  const highest =
    1.15 * largest([...points.map((point) => point.speedup), ...measured.map(measuredSpeedup)], 2);
  const describe = (point) => (event) =>
    showTip(event, [
      format.count(point.cores, "core"),
      `Projected: ${format.time(point.seconds)}, ${format.times(point.speedup)}`,
      point.measured_seconds && `Measured: ${format.time(point.measured_seconds)}`,
    ]);

  const marks = (x, y) => {
    const linear = upTo(33).map((n) => Math.min(highest, mostCores) ** (n / 32));
    const dot = (point, speedup, classes, r) =>
      svg("circle", {
        class: classes,
        cx: x(point.cores),
        cy: y(speedup),
        r,
        pointermove: describe(point),
        pointerleave: hideTip,
      });
    const labelled = points.filter((point) => point.cores > 1 && Number.isInteger(Math.log2(point.cores)));
    return [
      polyline(
        linear.map((cores) => [x(cores), y(cores)]),
        "roof cache",
      ),
      polyline(
        points.map((point) => [x(point.cores), y(point.speedup)]),
        "series",
      ),
      measured.map((point) => dot(point, measuredSpeedup(point), "measured", 6)),
      points.map((point) => dot(point, point.speedup, "projected", 3.5)),
      labelled.map((point) =>
        svg(
          "text",
          { x: x(point.cores) + 4, y: y(point.speedup) - 9, class: "end label" },
          format.times(point.speedup),
        ),
      ),
    ];
  };

  const description = points
    .map((p) => `${format.count(p.cores, "core")}: ${format.times(p.speedup)}`)
    .join(", ");
  const up = linearAxis(highest, (factor) => `${significant(factor)}×`, "Over one core");
  const keys = [
    legendKey("line", "Simulated"),
    measured.length && legendKey("ring", "Measured"),
    legendKey("line dashed", "Linear"),
  ];
  const stated = html(
    "ul",
    { class: "note", "aria-label": "Assumptions" },
    assumptions.map((text) => html("li", null, text)),
  );
  return card(
    "scaling",
    title,
    keys,
    chart(description, logAxis(1, mostCores, 2, String, "Cores"), up, marks),
    stated,
  );
}
