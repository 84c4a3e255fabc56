const $ = (id) => document.getElementById(id);
const percent = (share) => `${Math.round(100 * share)}%`;
const authorization = () => ($("key").value.trim() ? { Authorization: `Bearer ${$("key").value.trim()}` } : {});
const isVideo = (file) => file.type.startsWith("video/");

let pictures = []; // {file, url}
let nextExample = 0;

// Strings become text nodes, so nothing that a user or a model wrote is read as HTML.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function setPictures(kept, files = []) {
  pictures.filter((picture) => !kept.includes(picture)).forEach(({ url }) => URL.revokeObjectURL(url));
  pictures = [...kept, ...Array.from(files, (file) => ({ file, url: URL.createObjectURL(file) }))];
  $("pictures").replaceChildren(...pictures.map(thumbnail));
}

function thumbnail(picture, number) {
  const { file, url } = picture;
  const shown = isVideo(file) ? element("video", { src: url, controls: true }) : element("img", { src: url, alt: file.name });
  const onclick = () => setPictures(pictures.filter((other) => other !== picture));
  const remove = element("button", { type: "button", ariaLabel: `Remove ${file.name}`, onclick }, "×");
  return element("li", {}, shown, remove, pictures.length > 1 ? `<image${number}>` : "");
}

function show(part, text) {
  for (const id of ["status", "error", "result"]) $(id).hidden = id !== part;
  if (text) $(part).textContent = text;
}

function bars(probabilities) {
  const likeliest = Object.entries(probabilities ?? {}).sort((a, b) => b[1] - a[1]).slice(0, 8);
  return likeliest.flatMap(([choice, value]) => [
    element("span", {}, choice),
    element("progress", { value, ariaLabel: choice }),
    element("span", {}, percent(value)),
  ]);
}

function clueCard([name, clue]) {
  const sureness = element("span", { className: "quiet" }, clue.confidence == null ? "" : ` (${percent(clue.confidence)})`);
  const lines = [["Caption", clue.caption], ["Answer", clue.answer, sureness], ["Error", clue.error]]
    .filter(([, text]) => text != null)
    .flatMap(([label, ...parts]) => [element("dt", {}, label), element("dd", {}, ...parts)]);
  const scores = element("div", { className: "bars" }, ...bars(clue.probabilities));
  return element("div", { className: "card clue" }, element("h2", {}, name), element("dl", {}, ...lines), scores);
}

function showAnswer(row, seconds) {
  $("prediction").textContent = row.prediction || "(no answer)";
  $("seconds").textContent = `${seconds.toFixed(1)} s`;
  const confidence = row.confidence == null ? "" : `Confidence ${percent(row.confidence)}`;
  $("confidence").textContent = confidence + (row.review ? " · needs review" : "");
  $("rationale").textContent = row.rationale ?? "";
  $("probabilities").replaceChildren(...bars(row.probabilities));
  $("clues").replaceChildren(...Object.entries(row.clues).map(clueCard));
  show("result");
}

async function ask() {
  const body = new FormData();
  for (const { file } of pictures) body.append(isVideo(file) ? "video" : "images", file);
  body.append("question", $("question").value);
  body.append("choices", JSON.stringify($("choices").value.split("\n").map((line) => line.trim()).filter(Boolean)));
  const start = performance.now();
  const response = await fetch("v1/answer", { method: "POST", body, headers: authorization() });
  const row = await response.json().catch(() => ({ error: `The server answered ${response.status}. Try again.` }));
  if (row.error) show("error", response.status === 401 ? "The API key is missing or wrong." : row.error);
  else showAnswer(row, (performance.now() - start) / 1000);
}

async function describePanel() {
  const response = await fetch("v1/models", { headers: authorization() });
  if (response.status === 401) $("key-row").hidden = false;
  if (!response.ok) return;
  const [panel] = (await response.json()).data;
  $("panel").textContent = `${panel.id}: ${panel.experts.join(", ")}`;
}

$("form").onsubmit = async (event) => {
  event.preventDefault();
  $("ask").disabled = true;
  show("status", "Asking the experts…");
  await ask().catch(() => show("error", "The server cannot be reached. Check that it is running."));
  $("ask").disabled = false;
};

$("example").onclick = async () => {
  const lines = (await (await fetch("examples/questions.jsonl")).text()).trim().split("\n");
  const example = JSON.parse(lines[nextExample++ % lines.length]);
  const load = async (name) => new File([await (await fetch(`examples/${name}`)).blob()], name);
  setPictures([], await Promise.all((example.images ?? [example.image]).map(load)));
  $("question").value = example.question;
  $("choices").value = (example.choices ?? []).join("\n");
};

$("key").onchange = describePanel;
$("browse").onclick = () => $("files").click();
$("files").onchange = () => {
  setPictures(pictures, $("files").files);
  $("files").value = "";
};
document.addEventListener("paste", (event) => {
  if (!event.clipboardData.files.length) return;
  event.preventDefault();
  setPictures(pictures, event.clipboardData.files);
});
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    $("drop").classList.toggle("over", type === "dragover");
    if (type === "drop") setPictures(pictures, event.dataTransfer.files);
  });
}
describePanel();
