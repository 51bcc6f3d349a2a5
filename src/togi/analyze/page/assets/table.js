// A table that sorts by any column. A column has a `title`, the `value` to sort by, and the `cell` to show.

function sortableTable(columns, items, rowAttributes, firstSorted) {
  const shown = columns.filter((column) => items.some((item) => column.value(item) != null));
  const classOf = (column) => (column.text ? "text" : "number");
  const cell = (column, item) => (column.value(item) == null ? "" : column.cell(item));
  const rows = items.map((item) => ({
    item,
    element: html(
      "tr",
      rowAttributes(item),
      shown.map((c) => html("td", { class: classOf(c) }, cell(c, item))),
    ),
  }));
  const headings = shown.map((column, n) =>
    html(
      "th",
      { scope: "col", class: classOf(column) },
      html("button", { click: () => sort(n) }, column.title),
    ),
  );
  const body = html("tbody");
  const collator = new Intl.Collator(undefined, { numeric: true });

  function sort(n) {
    const { text, value } = shown[n];
    const ascending = headings[n].ariaSort ? headings[n].ariaSort === "descending" : Boolean(text);
    for (const heading of headings) heading.ariaSort = null;
    headings[n].ariaSort = ascending ? "ascending" : "descending";
    const compare = (a, b) => {
      if (a == null || b == null) return (a == null) - (b == null);
      return (text ? collator.compare(a, b) : a - b) * (ascending ? 1 : -1);
    };
    const sorted = [...rows].sort((a, b) => compare(value(a.item), value(b.item)));
    setChildren(
      body,
      sorted.map((row) => row.element),
    );
  }

  if (items.length) sort(shown.findIndex((column) => column.title === firstSorted));
  return html(
    "div",
    { class: "scroller" },
    html("table", null, html("thead", null, html("tr", null, headings)), body),
  );
}

function numberColumn(title, value, show) {
  return { title, value, cell: (item) => show(value(item)) };
}

function barCell(text, ...shape) {
  return html("span", { class: "barred" }, bar(...shape), text);
}

function bar(fraction, classes = "") {
  return html(
    "span",
    { class: `bar ${classes}` },
    html("i", { style: `width: ${100 * clamp(fraction, 0, 1)}%` }),
  );
}
