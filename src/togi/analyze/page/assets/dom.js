// Builds elements. Strings only ever become text nodes or attribute values, so no name is read as markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null) element.setAttribute(name, value);
  }
  return setChildren(element, children);
}

// Lists are flattened and empty children dropped, so that `condition && child` works.
function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

function html(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function card(name, title, tools, ...body) {
  const heading = html("header", null, html("h2", null, title), html("div", { class: "tools" }, tools));
  return html("section", { class: `card ${name}`, "aria-label": title }, heading, body);
}

function note(...text) {
  return html("p", { class: "note" }, text);
}

function iconButton(symbol, label, click) {
  return html("button", { class: "control", title: label, "aria-label": label, click }, symbol);
}

function legendKey(kind, label) {
  return html("span", { class: "key" }, html("i", { class: `swatch ${kind}` }), label);
}

// Calls `draw` once the element has a size, and again when that changes.
function whenSized(element, draw) {
  new ResizeObserver(() => {
    if (element.clientWidth) draw(element.clientWidth, element.clientHeight);
  }).observe(element);
  return element;
}

// Gives a function that calls `action` once it has itself not been called for a moment.
function whenAtRest(action) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, 200);
  };
}

function oncePerFrame(draw) {
  let waiting = false;
  return () => {
    if (waiting) return;
    waiting = true;
    requestAnimationFrame(() => {
      waiting = false;
      draw();
    });
  };
}
