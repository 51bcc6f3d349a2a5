// Processor time as area, with kernels grouped by their first operator.

const TREEMAP_HEADING = 18;

function treemapView(report) {
  const timeOf = (kernel) => kernel.busy_seconds || kernel.seconds;
  const grouped = groupBy(report.kernels.filter(timeOf), (kernel) => kernel.operators[0] ?? kernel.kind);
  const groups = [...grouped].map(([name, kernels]) => ({
    name,
    kernels,
    seconds: sum(kernels.map(timeOf)),
  }));
  const total = sum(groups.map((group) => group.seconds));
  const frame = linked(
    report,
    html("div", { class: "chart", role: "img", "aria-label": "Processor time as area" }),
  );
  const heat = heatControl(report, frame, "roofline");

  const tile = ({ item: kernel, x, y, width, height }) =>
    svg(
      "g",
      { class: "tile", "data-kernel": kernel.index },
      svg("rect", { x, y, width, height }),
      height > 19 &&
        svg("text", { x: x + 5, y: y + 14, class: "name" }, fitText(kernel.label, width - 10, "600 11.5px")),
      height > 34 && width > 56 && svg("text", { x: x + 5, y: y + 28 }, format.time(timeOf(kernel))),
    );

  const block = ({ item: group, x, y, width, height }) => {
    const heading = height > 3 * TREEMAP_HEADING && width > 40 ? TREEMAP_HEADING : 0;
    const inside = { x: x + 1, y: y + heading + 1, width: width - 2, height: height - heading - 2 };
    const title = `${group.name} ${format.percent(group.seconds / total)}`;
    return [
      heading && svg("text", { x: x + 3, y: y + 14, class: "group" }, fitText(title, width - 6, "11px")),
      inside.width > 0 && inside.height > 0 && squarify(group.kernels, timeOf, inside).map(tile),
    ];
  };

  whenSized(frame, (width, height) => {
    const whole = { x: 8, y: 2, width: width - 16, height: height - 10 };
    setChildren(frame, svg("svg", null, squarify(groups, (group) => group.seconds, whole).map(block)));
    heat.paint();
    showStates(report, frame);
  });
  return card("treemap", "Treemap", heat.tools, frame);
}

// Fills the box with strips along its shorter side. A strip takes tiles while that makes them squarer.
function squarify(items, weightOf, box) {
  const waiting = [...items].sort((a, b) => weightOf(b) - weightOf(a));
  const scale = (box.width * box.height) / sum(waiting.map(weightOf));
  const areaOf = (item) => weightOf(item) * scale;
  const tiles = [];
  let { x, y, width, height } = box;
  while (waiting.length) {
    const [side, upright] = [Math.max(Math.min(width, height), 1e-9), width >= height];
    const thicknessOf = (count) => sum(waiting.slice(0, count).map(areaOf)) / side;
    const elongation = (count) => {
      const square = thicknessOf(count) ** 2;
      return Math.max(areaOf(waiting[0]) / square, square / areaOf(waiting[count - 1]));
    };
    let count = 1;
    while (count < waiting.length && elongation(count + 1) <= elongation(count)) count++;
    const thickness = thicknessOf(count);
    let along = 0;
    for (const item of waiting.splice(0, count)) {
      const length = areaOf(item) / thickness;
      if (upright) tiles.push({ item, x, y: y + along, width: thickness, height: length });
      else tiles.push({ item, x: x + along, y, width: length, height: thickness });
      along += length;
    }
    if (upright) [x, width] = [x + thickness, width - thickness];
    else [y, height] = [y + thickness, height - thickness];
  }
  return tiles;
}
