"use strict";

const POLL_MS = 1000;
// Rates and recent hit ratios cover this many polls.
const WINDOW = 10;

// The charts cover this many.
const HISTORY = 120;
// With more tables than this the page has a filter, and it shows only so many at once.
const FEW_TABLES = 5;
const MOST_SHOWN = 25;

const samples = [];
const trend = { rate: [], lag: [] };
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
    line(target.isGone ? "dropped" : `lag ${duration(target.lag)}`),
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

// A table is behind once it has missed a few commits.
const isLagging = (status, target) => !target.pause && target.lag > Math.max(30, 3 * status.commitInterval);

function trouble(status, target) {
  if (target.pause) {
    const { reason, fix, age, nextTry, holdsLog } = target.pause;
    return element(
      "div",
      "trouble",
      line(`${target.name} has been paused for ${duration(age)}${holdsLog ? ", and holds back the log" : ""}`, "state"),
      line(`Reason: ${reason}`),
      line(`Fix: ${fix}`),
      line(nextTry > 0 ? `Tenon tries it again in ${duration(nextTry)}.` : "Tenon is about to try it again."),
    );
  }
  if (!isLagging(status, target)) return null;
  const [reason, fix] =
    status.phase === "retrying" ? ["a server cannot be reached", "see the log, and bring that server back"]
    : target.steps.some((step) => step.waiting) ? ["events are held for a reference", "let the reference catch up"]
    : ["it has a backlog, or its target is slow", "wait while the lag falls; if it grows, look at the sink"];
  const state = line(`${target.name} is ${duration(target.lag)} behind`, "state");
  return element("div", "trouble", state, line(`Reason: ${reason}`), line(`Fix: ${fix}`));
}

const sum = (status, field) => status?.targets.reduce((total, target) => total + target[field], 0) ?? 0;

function drawTotals(status, before, seconds) {
  const live = status.targets.filter((target) => !target.isGone);
  const count = (is) => live.filter(is).length;
  const states = [
    [count((target) => target.pause), "paused", "warning"],
    [count((target) => isLagging(status, target)), "lagging", "warning"],
    [count((target) => target.copy && !target.pause), "snapshotting", ""],
    [status.targets.length - live.length, "dropped", ""],
  ];
  const total = (kind, figure, ...rest) => element("div", "card", line(kind, "kind"), line(figure, "figure"), ...rest);
  document.getElementById("totals").replaceChildren(
    total("tables", whole(live.length), ...states.map(([number, state, style]) => number && line(`${whole(number)} ${state}`, style))),
    total("committed", whole(sum(status, "committed")), line(`${whole(sum(status, "uncommitted"))} uncommitted`)),
    total("rate", `${short(Math.max(0, sum(status, "read") - sum(before, "read")) / seconds)}/s`, chart(trend.rate, HISTORY, "Rate")),
    total("longest lag", duration(trend.lag.at(-1)), chart(trend.lag, HISTORY, "Lag")),
  );
}

// Paused tables come first, and then those that lag. The others keep their order, so that the page stands still.
function drawTables() {
  const status = samples.at(-1);
  const before = samples.length > 1 ? samples[0] : undefined;
  const seconds = status.uptime - (before?.uptime ?? 0);
  const wanted = document.getElementById("filter").value.trim().toLowerCase();
  const rank = ({ target }) => (target.pause ? 0 : isLagging(status, target) ? 1 : target.isGone ? 3 : 2);
  const found = status.targets
    .map((target, at) => ({ target, at }))
    .filter(({ target }) => `${target.source}\n${target.name}`.toLowerCase().includes(wanted));
  found.sort((a, b) => rank(a) - rank(b));
  const shown = found.slice(0, MOST_SHOWN);
  document.getElementById("finder").hidden = status.targets.length <= FEW_TABLES;
  document.getElementById("shown").textContent = `${shown.length} of ${whole(status.targets.length)} shown`;

  const tables = document.getElementById("tables");
  const scrolled = [...tables.children].map((row) => row.scrollLeft);
  const rows = shown.flatMap(({ target, at }) => [trouble(status, target), tableRow(status, target, before?.targets[at], seconds)]);
  tables.replaceChildren(...rows.filter(Boolean));
  [...tables.children].forEach((row, at) => (row.scrollLeft = scrolled[at] ?? 0));
}

function record(status) {
  if (samples.at(-1)?.uptime >= status.uptime) samples.length = 0;
  const last = samples.at(-1);
  if (last) trend.rate.push(Math.max(0, sum(status, "read") - sum(last, "read")) / (status.uptime - last.uptime));
  trend.lag.push(Math.max(0, ...status.targets.map((target) => target.lag)));
  for (const values of Object.values(trend)) values.splice(0, values.length - HISTORY);
  samples.push(status);
  if (samples.length > WINDOW + 1) samples.shift();
}

function showPhase(phase) {
  const badge = document.getElementById("phase");
  if (badge.textContent !== phase) badge.textContent = phase;
  badge.classList.toggle("running", phase === "running");
  document.body.classList.toggle("stale", phase === "not reachable");
}

function draw(status) {
  record(status);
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

  const before = samples.length > 1 ? samples[0] : undefined;
  drawTotals(status, before, status.uptime - (before?.uptime ?? 0));
  drawTables();
}

async function poll() {
  try {
    draw(await (await fetch("status.json")).json());
  } catch {
    showPhase("not reachable");
  }
  setTimeout(poll, POLL_MS);
}

document.getElementById("filter").addEventListener("input", () => samples.length && drawTables());
poll();
