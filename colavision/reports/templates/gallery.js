// Only one page of cards exists at a time. Text enters the page through textContent, never as markup.
const PAGE = 24;
const byId = (id) => document.getElementById(id);
const { rows, filters, thumbnails } = JSON.parse(byId("data").textContent);
const rescued = new Set(filters.rescued), spoiled = new Set(filters.spoiled), wrong = new Set(filters.wrong);
const buttons = document.querySelectorAll("[data-filter]");
const searchable = [];
filters.all = [...rows.keys()];
let filter = "all", found = filters.all, start = 0, typing;

function add(parent, tag, text, className) {
  const element = parent.appendChild(document.createElement(tag));
  if (text != null) element.textContent = text;
  if (className) element.className = className;
  return element;
}

function addList(parent, pairs) {
  const filled = pairs.filter(([, text]) => text);
  const list = filled.length && add(parent, "dl");
  for (const [name, text] of filled) {
    add(list, "dt", name);
    add(list, "dd", text);
  }
}

function addCard(index) {
  const [id, question, choices, expected, answer, confidence, score, error, rationale, clues, pictures] = rows[index];
  const card = add(byId("cards"), "article"), strip = add(card, "div", null, "pictures");
  pictures.forEach((picture, place) => {
    if (typeof picture === "string" || !thumbnails[picture]) return add(strip, "span", picture.length ? picture : "no preview");
    const name = `image ${place}`;
    Object.assign(add(strip, "img"), { src: `data:image/webp;base64,${thumbnails[picture]}`, alt: name, title: name });
  });
  const status = add(card, "div", null, "status");
  const result = error != null ? "failed" : score == null ? null : wrong.has(index) ? "wrong" : "right";
  if (result) add(status, "span", score % 1 ? `score ${score.toFixed(2)}` : result, `tag ${result}`);
  if (rescued.has(index)) add(status, "span", "rescued", "tag rescued");
  if (spoiled.has(index)) add(status, "span", "spoiled", "tag spoiled");
  add(status, "span", id, "muted");
  add(card, "h3", question);
  const sure = confidence == null ? "" : ` (${Math.round(100 * confidence)}% sure)`;
  addList(card, [
    ["Answer", answer != null && (answer || "(empty)") + sure], ["Expected", expected], ["Choices", choices.join(" · ")],
    ["Because", rationale], ["Error", error],
  ]);
  addList(card, clues.map(([name, caption, said, fault, pick]) => {
    const parts = [caption && `“${caption}”`, said && `answers: ${said}`, pick && `picks: ${pick}`, fault];
    return [name, parts.filter(Boolean).join("\n")];
  }));
}

function show(first) {
  start = first;
  const end = Math.min(start + PAGE, found.length), count = (number) => number.toLocaleString("en");
  byId("cards").replaceChildren();
  found.slice(start, end).forEach(addCard);
  byId("position").textContent = end ? `${count(start + 1)}–${count(end)} of ${count(found.length)}` : "No rows";
  byId("previous").disabled = start === 0;
  byId("next").disabled = end === found.length;
  for (const button of buttons) button.setAttribute("aria-pressed", button.dataset.filter === filter);
  if (byId("answers").getBoundingClientRect().top < 0) byId("answers").scrollIntoView();
}

function search() {
  const wanted = byId("search").value.trim().toLowerCase();
  const text = (index) => (searchable[index] ??= rows[index].join("\n").toLowerCase());
  found = wanted ? filters[filter].filter((index) => text(index).includes(wanted)) : filters[filter];
  show(0);
}

for (const button of buttons) {
  button.append(` ${filters[button.dataset.filter].length.toLocaleString("en")}`);
  button.onclick = () => { filter = button.dataset.filter; search(); };
}
byId("search").oninput = () => { clearTimeout(typing); typing = setTimeout(search, 150); };
byId("previous").onclick = () => show(start - PAGE);
byId("next").onclick = () => show(start + PAGE);
show(0);
