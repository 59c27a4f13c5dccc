// Text goes in only as text nodes. The two pictures are SVG that the server built from elements.
const byId = (id) => document.getElementById(id);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const shade = (weight) => `color-mix(in oklab, var(--heat) ${100 * Math.sqrt(weight)}%, white)`;
let latest = 0; // only the newest question's answer is shown

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function draw(id, markup) {
  const svg = new DOMParser().parseFromString(markup, "image/svg+xml").documentElement;
  svg.style.minWidth = `${0.65 * svg.getAttribute("width")}px`; // smaller would be unreadable, so it scrolls
  byId(id).replaceChildren(svg);
}

async function call(path, body) {
  const posting = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, body && posting).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (response.status === 413) throw new Error("The request is too large; serve --max-bytes raises the limit.");
  const answer = await response.json().catch(() => ({ error: `The server answered ${response.status}.` }));
  if (answer.error) throw new Error(answer.error);
  return answer;
}

function show(error) {
  byId("error").textContent = error?.message ?? "";
  byId("error").hidden = !error;
  byId("result").hidden = Boolean(error);
  byId("empty").hidden = true;
}

// A file goes to the server as bytes: decoding it here would replace characters that are not UTF-8.
async function getTableFields() {
  const [file] = byId("file").files;
  if (!file) return byId("csv").value.trim() ? { csv: byId("csv").value } : {};
  const dataUrl = await new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error(`${file.name} has changed or cannot be read; choose it again.`));
    reader.readAsDataURL(file);
  });
  const content = dataUrl.split(";base64,")[1] ?? "";
  return { file: { name: file.name, content, table_name: byId("table-name").value || null } };
}

async function ask(event) {
  event.preventDefault();
  const mine = ++latest;
  const started = performance.now();
  const question = { text: byId("text").value, k: byId("k").valueAsNumber };
  byId("result").ariaBusy = "true";
  const answer = await getTableFields().then((fields) => call("explain", { ...question, ...fields })).catch((error) => error);
  if (mine !== latest) return;
  byId("result").ariaBusy = "false";
  if (answer instanceof Error) return show(answer);
  byId("time").textContent = `${Math.round(performance.now() - started)} ms`;
  byId("confidence").textContent = answer.confidence === null ? "" : `confidence in the first: ${percent(answer.confidence)} ·`;
  byId("graph-title").textContent = answer.items.some((item) => item.kind === "syntax") ? "Graph" : "Words";
  draw("graph", answer.graph);
  byId("markers").replaceChildren(...Object.entries(answer.markers).map((pair) => make("span", {}, pair.join(" = "))));
  byId("programs").replaceChildren(...answer.candidates.map((program, rank) => programRow(answer.items, program, rank)));
  choose(answer.items, answer.candidates[0]);
  show();
}

function programRow(items, program, rank) {
  const chance = Math.exp(program.score);
  const row = make(
    "label",
    { className: "program" },
    make("input", { type: "radio", name: "program", checked: !rank, onchange: () => choose(items, program) }),
    make("code", {}, program.output),
    make("meter", { value: chance }),
    make("span", { className: "chance", title: `log-probability ${program.score.toFixed(3)}` }, percent(chance)),
  );
  if (program.answer) {
    const cells = program.answer.slice(0, 50).map((cell) => make("span", {}, String(cell)));
    const rest = program.answer.length - cells.length;
    row.append(make("p", { className: "answer chips" }, cells.length ? "answer" : "no rows", ...cells, rest ? `and ${rest} more` : ""));
  }
  return row;
}

function choose(items, program) {
  draw("tree", program.tree);
  const shown = program.attention ? items : [];
  const kind = (at) => items[at].kind + (items[at].kind === items[at - 1]?.kind ? "" : " first");
  const head = shown.map((item, at) => make("th", { className: kind(at), title: item.label }, make("span", {}, item.label)));
  const rows = program.steps.map((step, index) => {
    const weights = program.attention?.[index] ?? [];
    const name = make("th", { scope: "row", title: `${step.action} fills ${step.field}` }, step.action);
    name.style.paddingLeft = `${4 + 8 * Math.min(step.depth, 10)}px`;
    const cells = weights.map((weight, at) => {
      const cell = make("td", { className: kind(at), title: `${items[at].label}: ${percent(weight)}` });
      cell.classList.toggle("copied", at === step.item);
      cell.style.background = shade(weight);
      return cell;
    });
    const row = make("tr", { tabIndex: 0 }, make("td", { className: "step" }, String(step.step)), name, ...cells);
    row.onmouseenter = row.onfocus = () => focus(row, step, weights);
    return row;
  });
  byId("attention").replaceChildren(make("thead", {}, make("tr", {}, make("td", { colSpan: 2 }), ...head)), make("tbody", {}, ...rows));
  rows[0].onfocus();
}

function focus(row, step, weights) {
  for (const other of row.parentNode.children) other.classList.toggle("current", other === row);
  byId("focus").textContent = weights.length ? `shaded by attention at step ${step.step}, ${step.action}` : "";
  for (const node of byId("graph").querySelectorAll("[data-item]")) {
    node.firstChild.style.fill = weights.length ? shade(weights[node.dataset.item]) : "";
  }
}

byId("ask").onsubmit = ask;
byId("file").onchange = async ({ target }) => {
  byId("csv").value = byId("table-name").value = "";
  byId("table-name").hidden = (await target.files[0]?.slice(0, 15).text()) !== "SQLite format 3";
};
byId("csv").oninput = () => {
  byId("file").value = "";
  byId("table-name").hidden = true;
};
call("model").then((model) => {
  const facts = [model.corpus, model.language, `${model.encoder} encoder`, `${model.decoder} decoder`];
  if ("exact_match" in model.dev_scores) facts.push(`${percent(model.dev_scores.exact_match)} exact match on dev`);
  byId("about").replaceChildren(...facts.filter(Boolean).map((fact) => make("span", {}, fact)));
  byId("k").max = model.limits.max_k;
  byId("k").value = Math.min(byId("k").valueAsNumber, model.limits.max_k);
  byId("table").hidden = !model.reads_tables;
  if (model.columns) byId("csv").placeholder = `The server's table has ${model.columns.join(", ")}. Or paste another.`;
}, show);
