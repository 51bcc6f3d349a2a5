// What changed between two profiles. A pair holds the kernels of each that do the same work.

function comparisonView(reports, positions) {
  const pairs = positions.map((pair) =>
    pair.map((side, n) => side.map((index) => reports[n].kernels[index])),
  );
  shareSelection(reports, pairs);

  const timeOf = (kernels) => sum(kernels.map((kernel) => kernel.seconds));
  const changeOf = ([a, b]) => timeOf(b) - timeOf(a);
  const widest = largest(pairs.map((pair) => Math.abs(changeOf(pair))));
  const side = (report, n) => [
    {
      title: report.letter,
      text: true,
      value: (pair) => pair[n][0]?.name,
      cell: (pair) =>
        abridged(
          pair[n].map((kernel) => kernelButton(report, kernel)),
          2,
        ),
    },
    numberColumn(
      `Time in ${report.letter}`,
      (pair) => (pair[n].length ? timeOf(pair[n]) : null),
      format.time,
    ),
  ];
  const change = (pair) => {
    const seconds = changeOf(pair);
    const sign = seconds > 0 ? "+" : seconds < 0 ? "−" : "";
    return barCell(
      sign + format.time(Math.abs(seconds)),
      ratio(Math.abs(seconds), widest),
      seconds < 0 ? "better" : "",
    );
  };
  const columns = [
    ...reports.flatMap(side),
    { title: "Change", value: (pair) => Math.abs(changeOf(pair)), cell: change },
    numberColumn(
      "B over A",
      ([a, b]) => (timeOf(a) && timeOf(b) ? timeOf(b) / timeOf(a) : null),
      format.times,
    ),
  ];
  const table = sortableTable(columns, pairs, () => null, "Change");
  return card("comparison", verdict(...reports.map((report) => report.profile.total_seconds)), null, table);
}

function verdict(a, b) {
  if (!a || !b || format.times(b / a) === format.times(1)) return "B takes as long as A";
  return b < a ? `B is ${format.times(a / b)} as fast as A` : `B takes ${format.times(b / a)} as long as A`;
}

// A selection in one profile marks the kernels that do the same work in the other.
function shareSelection(reports, pairs) {
  reports.forEach((report, n) =>
    report.listen((change, origin) => {
      if (change !== "selection" || origin === pairs) return;
      const pair = pairs.find((each) => each[n].includes(report.selected));
      reports[1 - n].select(null, pairs, pair?.[1 - n]);
    }),
  );
}
