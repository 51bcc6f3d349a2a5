// Each kernel's speed on one core against its operations per byte, under the machine's measured limits.

function rooflineView(report) {
  const { machine } = report.profile;
  const kernels = report.kernels.filter((kernel) => kernel.rate && kernel.bytes_moved);
  const peaks = Object.entries(machine.peaks).filter(
    ([name, peak]) => peak > 0 && kernels.some((k) => k.arithmetic === name),
  );
  if (!peaks.length) {
    return card(
      "roofline",
      "Roofline",
      null,
      note("This profile has no counts of operations to set against a peak."),
    );
  }

  const intensity = (kernel) => kernel.operations / kernel.bytes_moved;
  const top = largest(peaks.map(([, peak]) => peak));
  const slopes = machine.bandwidths.filter((level) => level.bytes_per_second > 0);
  const intensities = [...kernels.map(intensity), ...slopes.map((level) => top / level.bytes_per_second)];
  const rates = [...kernels.map((kernel) => kernel.rate), top / 20, top];
  const number = (value) => significant(value);
  const across = logAxis(
    smallest(intensities) / 4,
    largest(intensities) * 2,
    10,
    number,
    "Operations per byte",
  );
  const up = logAxis(
    smallest(rates) / 1.6,
    largest(rates) * 1.8,
    10,
    (rate) => number(rate / 1e9),
    "Gop/s on one core",
  );
  const { of } = heatMeasures(report).time;

  const marks = (x, y) => [
    slopes.map(({ bytes_per_second: speed }, n) => {
      const [from, to] = [Math.max(across.low, up.low / speed), top / speed];
      return polyline(
        [
          [x(from), y(from * speed)],
          [x(to), y(top)],
        ],
        n === slopes.length - 1 ? "roof" : "roof cache",
      );
    }),
    peaks.map(([name, peak]) => {
      const from = Math.max(across.low, ratio(peak, largest(slopes.map((level) => level.bytes_per_second))));
      return [
        polyline(
          [
            [x(from), y(peak)],
            [x(across.high), y(peak)],
          ],
          "roof",
        ),
        svg("text", { x: x(across.high), y: y(peak) - 6, class: "end" }, `${name} ${format.rate(peak)}`),
      ];
    }),
    // The small points go on top.
    [...kernels]
      .sort((a, b) => b.seconds - a.seconds)
      .map((kernel) =>
        svg("circle", {
          "data-kernel": kernel.index,
          "data-heat": heatStep(of(kernel)),
          cx: x(intensity(kernel)),
          cy: y(kernel.rate),
          r: 2.5 + 6 * of(kernel),
        }),
      ),
  ];

  const frame = chart("Kernels under the roofline", across, up, marks, (drawn) => showStates(report, drawn));
  const levels = slopes.map(
    (level) => `${format.bandwidth(level.bytes_per_second)} over ${format.bytes(level.working_set_bytes)}`,
  );
  const caption = levels.length > 0 && note(`The slopes are one core's bandwidth: ${levels.join(", ")}.`);
  const key = html("span", { class: "key" }, "Size and colour show time");
  return card("roofline", "Roofline", key, linked(report, frame), caption);
}
