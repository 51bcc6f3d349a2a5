// Fits names into the space that a drawing has for them.

const ruler = html("canvas").getContext("2d");
let rulerStyle;
const FONT_FAMILY = getComputedStyle(document.body).fontFamily;

// `style` is a font's weight and size, as in CSS.
function fitText(text, width, style) {
  if (style !== rulerStyle) ruler.font = `${(rulerStyle = style)} ${FONT_FAMILY}`;
  const whole = ruler.measureText(text).width;
  if (whole <= width) return text;
  const letters = [...text];
  for (let length = Math.floor((letters.length * width) / whole); length >= 4; length--) {
    const short = `${letters.slice(0, length).join("").trimEnd()}…`;
    if (ruler.measureText(short).width <= width) return short;
  }
  return "";
}
