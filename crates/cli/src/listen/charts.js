"use strict";

const SVG = "http://www.w3.org/2000/svg";

// A line from zero to the largest of the values, with the newest at the right of `slots` places.
function chart(values, slots, name) {
  const top = Math.max(...values, Number.MIN_VALUE);
  const points = values.map((value, at) => `${slots - values.length + at},${(1 - value / top).toFixed(3)}`);
  const curve = document.createElementNS(SVG, "polyline");
  curve.setAttribute("points", points.join(" "));
  const svg = document.createElementNS(SVG, "svg");
  const attributes = {
    class: "chart",
    viewBox: `0 0 ${slots - 1} 1`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": `${name} over the last ${slots} seconds`,
  };
  for (const [key, value] of Object.entries(attributes)) svg.setAttribute(key, value);
  svg.append(curve);
  return svg;
}
