// The table of kernels.

function kernelsView(report) {
  const { kernels, profile } = report;
  const varies = (field) => kernels.some((kernel) => kernel[field] !== kernels[0][field]);
  const textColumn = (title, value) => ({
    title,
    text: true,
    value,
    cell: (k) => html("span", null, value(k)),
  });
  const columns = [
    { ...numberColumn("#", (k) => k.index + 1, String), text: true },
    {
      title: "Name",
      text: true,
      value: (k) => k.name,
      cell: (k) => nameButton(k.name, { "data-critical": k.critical }),
    },
    numberColumn("Time", (k) => k.seconds, format.time),
    {
      title: "Share",
      value: (k) => k.share,
      cell: (k) => barCell(format.percent(k.share), ratio(k.seconds, report.longest)),
    },
    numberColumn(
      "±",
      (k) => (profile.runs > 1 ? k.deviation_seconds : null),
      (s) => format.time(s, 2),
    ),
    numberColumn("Calls", (k) => (kernels[0].calls > 1 || varies("calls") ? k.calls : null), String),
    numberColumn(
      "Threads",
      (k) => (profile.threads > 1 ? k.concurrency : null),
      (n) => n.toFixed(1),
    ),
    numberColumn(
      "Gop/s",
      (k) => k.rate,
      (rate) => (rate / 1e9).toFixed(1),
    ),
    numberColumn("Roofline", (k) => k.efficiency, format.percent),
    numberColumn("Moved", (k) => k.bytes_moved || null, format.bytes),
    textColumn("Device", (k) => (varies("device") ? k.device : null)),
    textColumn(report.noun === "node" ? "Runs" : "Operators", (k) => k.operators.join(", ") || k.kind),
  ];
  const table = linked(
    report,
    sortableTable(columns, kernels, (k) => ({ "data-kernel": k.index }), "Time"),
    null,
  );

  report.listen((change, origin) => {
    if (change === "filter" && origin === "search") {
      for (const row of table.querySelectorAll("[data-kernel]")) {
        row.hidden = !report.passes(kernels[row.dataset.kernel], "search");
      }
    }
    const row = table.querySelector(".selected");
    // Not scrollIntoView, which would move the page too.
    if (change === "selection" && origin !== table && row)
      table.scrollTop = row.offsetTop - table.clientHeight / 2;
  });
  return card(
    "kernels",
    report.noun === "node" ? "Nodes" : "Kernels",
    legendKey("dot", "On the critical path"),
    table,
  );
}
