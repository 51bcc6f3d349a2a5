// Finds kernels by their names, operators, source nodes, tensors or device. Every word must match.

function searchView(reports) {
  const count = html("output", { "aria-live": "polite" });
  let matches = [];

  const input = () => {
    const words = box.value.toLowerCase().split(/\s+/).filter(Boolean);
    const fits = (kernel) => words.every((word) => kernel.searchText.includes(word));
    matches = [];
    for (const report of reports) {
      const found = words.length ? report.kernels.filter(fits) : null;
      report.filter("search", found);
      matches.push(...(found ?? []).map((kernel) => [report, kernel]));
    }
    count.value = words.length ? `${matches.length} found` : "";
  };
  const keydown = (event) => {
    if (event.key !== "Enter" || !matches.length) return;
    const current = matches.findIndex(([report, kernel]) => report.selected === kernel);
    const [report, kernel] = stepThrough(matches, current, event.shiftKey ? -1 : 1);
    report.select(kernel);
  };
  const box = html("input", {
    type: "search",
    class: "control",
    placeholder: "Search  /",
    "aria-label": "Search",
    input,
    keydown,
  });

  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === box || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    box.select();
  });
  addEventListener("clear", () => {
    box.value = "";
    input();
  });
  return html("div", { class: "search", role: "search" }, count, box);
}
