"use strict";

const POLL_MS = 1000;
// Rates and recent hit ratios cover this many polls.
const WINDOW = 10;

const samples = [];
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;
const short = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;

// Strings become text nodes, so no name is ever read as markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

const line = (text, className = "") => element("p", className, text);
const card = (kind, name, ...lines) => element("div", "card", line(kind, "kind"), element("h2", "", name), ...lines);

function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${(seconds / size).toFixed(seconds < 10 ? 1 : 0)}\u00a0${unit}`;
}

function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(count, 1)) / 10));
  return `${(count / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

function bar(share) {
  const filled = element("div", "");
  filled.style.width = `${100 * share}%`;
  return element("div", "bar", filled);
}

// It is never rounded to all or to none.
function percent(share) {
  return `${(share > 0 && share < 1 ? Math.min(99.9, Math.max(0.1, 100 * share)) : 100 * share).toFixed(1)}%`;
}

function progress(verb, load) {
  if (!load) return [];
  const hasEnd = load.total > load.rows;
  const text = `${verb}: ${whole(load.rows)}${hasEnd ? ` of about ${short(load.total)}` : ""} rows`;
  return [line(text), hasEnd && bar(load.rows / load.total)];
}

function arrow(rate) {
  return element("div", rate > 0 ? "arrow flowing" : "arrow", `${short(rate)}/s`);
}

function stepCard(step, before, reference) {
  const recent = { hits: step.hits - (before?.hits ?? 0), misses: step.misses - (before?.misses ?? 0) };
  const { hits, misses } = recent.hits + recent.misses > 0 ? recent : step;
  const share = hits / (hits + misses);
  const age = reference.age === null ? "" : `, ${reference.isLive ? "changed" : "loaded"} ${duration(reference.age)} ago`;
  return card(
    `${step.joinType} join`,
    step.name,
    line(hits + misses ? `${percent(share)} hit` : "no lookups yet", "figure"),
    bar(share || 0),
    line(`${whole(step.hits)} ${step.hits === 1 ? "hit" : "hits"}, ${whole(step.misses)} ${step.misses === 1 ? "miss" : "misses"}`),
    !reference.load && line(`${whole(reference.rows)} rows in ${bytes(reference.bytes)}${age}`),
    ...progress("loading", reference.load),
    step.waiting && line(`${whole(step.waiting)} waiting`, "warning"),
    reference.failedRefreshes && line(`${whole(reference.failedRefreshes)} failed refreshes`, "warning"),
  );
}

function tableRow(status, target, before, seconds) {
  // How fast rows come out of the first `steps` steps.
  const passed = (of, steps) => (of ? of.steps.slice(0, steps).reduce((rows, step) => rows - step.left, of.read) : 0);
  const flow = (steps) => arrow((passed(target, steps) - passed(before, steps)) / seconds);
  const source = card(
    status.source,
    target.source,
    line(`${whole(target.read)} read`, "figure"),
    line(`lag ${duration(target.lag)}`),
    ...progress("snapshotting", target.copy),
  );
  const steps = target.steps.flatMap((step, at) => [
    flow(at),
    stepCard(step, before?.steps[at], status.references[step.reference]),
  ]);
  const sink = card(
    status.sink,
    target.name,
    line(`${whole(target.committed)} committed`, "figure"),
    line(target.commitAge === null ? "no commit yet" : `last commit ${duration(target.commitAge)} ago`),
    line(`${whole(target.uncommitted)} uncommitted`),
    ...target.others.map((text) => line(text)),
  );
  return element("section", "table", source, ...steps, flow(target.steps.length), sink);
}

function showPhase(phase) {
  const badge = document.getElementById("phase");
  if (badge.textContent !== phase) badge.textContent = phase;
  badge.classList.toggle("running", phase === "running");
  document.body.classList.toggle("stale", phase === "not reachable");
}

function draw(status) {
  if (samples.at(-1)?.uptime >= status.uptime) samples.length = 0;
  const before = samples[0];
  samples.push(status);
  if (samples.length > WINDOW) samples.shift();

  document.title = `${status.pipeline} · Tenon`;
  document.getElementById("pipeline").textContent = status.pipeline;
  document.getElementById("facts").textContent = [
    `Tenon ${status.version}`,
    `up ${duration(status.uptime)}`,
    status.partitions !== null && `${status.partitions} partitions`,
    status.retainedLog !== null && `the slot keeps ${bytes(status.retainedLog)}`,
    status.retries && `${whole(status.retries)} retries`,
  ].filter(Boolean).join(" · ");
  showPhase(status.phase);

  const seconds = status.uptime - (before?.uptime ?? 0);
  const rows = status.targets.map((target, at) => tableRow(status, target, before?.targets[at], seconds));
  const tables = document.getElementById("tables");
  const scrolled = [...tables.children].map((row) => row.scrollLeft);
  tables.replaceChildren(...rows);
  rows.forEach((row, at) => (row.scrollLeft = scrolled[at] ?? 0));
}

async function poll() {
  try {
    draw(await (await fetch("status.json")).json());
  } catch {
    showPhase("not reachable");
  }
  setTimeout(poll, POLL_MS);
}

poll();
