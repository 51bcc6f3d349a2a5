// Light or dark: the system's choice, until the reader makes another.

const themeColours = new Map();

// For canvases, which cannot use the style sheet's variables.
function themeColour(name) {
  if (!themeColours.has(name)) {
    themeColours.set(name, getComputedStyle(document.documentElement).getPropertyValue(`--${name}`));
  }
  return themeColours.get(name);
}

function themeSwitch() {
  const root = document.documentElement;
  const use = (dark) => {
    root.dataset.theme = dark ? "dark" : "light";
    themeColours.clear();
    dispatchEvent(new Event("themechange"));
  };
  const system = matchMedia("(prefers-color-scheme: dark)");
  system.addEventListener("change", () => use(system.matches));
  use(system.matches);
  return iconButton("◐", "Switch between light and dark", () => use(root.dataset.theme === "light"));
}
