// Everything that is known of the selected kernel.

function detailsView(reports) {
  const panel = html("div", { class: "details", hidden: "" });
  let opener = null;
  const show = (change) => {
    if (change !== "selection") return;
    const report = reports.find((each) => each.selected);
    const hadFocus = panel.contains(document.activeElement);
    if (!hadFocus) opener = document.activeElement;
    panel.hidden = !report;
    setChildren(panel, report && kernelDetails(report, report.selected));
    // The button that had the focus is gone.
    if (hadFocus) (panel.querySelector("button") ?? opener)?.focus({ preventScroll: true });
  };
  for (const report of reports) report.listen(show);
  return panel;
}

function kernelDetails(report, kernel) {
  const part = (title, body) => body && [html("h3", null, title), body];
  const list = (items, show) => items.length > 0 && abridged(items.map(show), 8, { class: "rows" });
  const row = (left, right) => [html("span", null, left), html("span", { class: "aside" }, right)];
  const long = (name) => html("span", { class: "long", title: name }, name);
  const tensor = (each) => [
    row(long(each.name), format.tensor(each)),
    each.layout && html("small", null, each.layout),
  ];
  const neighbours = (here, there) =>
    list(
      report.profile.edges.filter((edge) => edge[here] === kernel.index),
      (edge) => row(kernelButton(report, report.kernels[edge[there]]), edgeMeaning(edge)),
    );
  const facts = kernelFacts(report, kernel).filter(([, value]) => value);
  const findings = report.profile.findings.filter((finding) => finding.kernels.includes(kernel.name));

  const body = html(
    "div",
    { class: "scroller" },
    html(
      "dl",
      null,
      facts.map(([term, value]) => [html("dt", null, term), html("dd", null, value)]),
    ),
    part(
      "Findings",
      list(findings, (finding) => html("span", null, withCode(finding.title))),
    ),
    part(
      "Source nodes",
      list(kernel.nodes, (node) => row(long(node.name), node.operator)),
    ),
    part("Inputs", list(kernel.inputs, tensor)),
    part("Outputs", list(kernel.outputs, tensor)),
    part("Schedule", kernel.schedule && html("pre", { class: "schedule" }, kernel.schedule)),
    part("Waits for", neighbours("target", "source")),
    part("Comes before", neighbours("source", "target")),
    part("Assembly", assemblyOf(report, kernel)),
  );
  const close = iconButton("✕", "Close", () => report.select(null));
  return card("kernel", report.letter ? `${report.letter}:\u00a0${kernel.name}` : kernel.name, close, body);
}

function kernelFacts(report, kernel) {
  const { threads, runs } = report.profile;
  const spread = runs > 1 ? ` ± ${format.time(kernel.deviation_seconds, 2)}` : "";
  const bound = kernel.bound ? `, bound by ${kernel.bound}` : "";
  return [
    ["Time", `${format.time(kernel.seconds)}${spread}, ${format.percent(kernel.share)} of the run`],
    ["Critical path", kernel.critical ? "On it" : "Off it"],
    ["Calls", kernel.calls !== 1 && String(kernel.calls)],
    ["On one thread", threads > 1 && kernel.serial_seconds && format.time(kernel.serial_seconds)],
    ["Threads at work", threads > 1 && `${kernel.concurrency.toFixed(1)} of ${threads}`],
    ["Can use", format.count(kernel.most_threads, "thread")],
    ["Work", kernel.operations && `${format.operations(kernel.operations)} in ${kernel.arithmetic}`],
    ["Moves", kernel.bytes_moved && format.bytes(kernel.bytes_moved)],
    ["Speed", kernel.rate && `${format.rate(kernel.rate)} on one core`],
    ["Roofline", kernel.efficiency != null && format.percent(kernel.efficiency) + bound],
    ["Kind", kernel.kind !== "compute" && kernel.kind],
    ["Part of", kernel.group],
    ["Device", [kernel.device, kernel.reason && html("small", null, kernel.reason)]],
    ["Instruction set", kernel.instruction_set],
  ];
}

function edgeMeaning(edge) {
  if (edge.kind === "data") return edge.bytes ? format.bytes(edge.bytes) : "data";
  return edge.kind === "memory" ? "arena space" : "order";
}

function assemblyOf(report, kernel) {
  const listings = new Map(Object.entries(report.profile.assembly));
  const names = kernel.functions.filter((name) => listings.has(name));
  const listing = (name) => {
    const text = listings.get(name);
    const summary = html(
      "summary",
      null,
      name,
      html("span", { class: "aside" }, format.count(text.split("\n").length, "line")),
    );
    return html(
      "details",
      { open: names.length === 1 ? "" : null },
      summary,
      html("pre", { class: "assembly", tabindex: 0 }, text),
    );
  };
  return names.length > 0 && names.map(listing);
}
