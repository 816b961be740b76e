// Language models: next words, surprisal and generation, for one model or two.

import { $, ask, fill, latest, request, showUnknown } from "./common.js";

export function startWrite(names, models) {
  const text = $("#text");
  let columns = [], marked = 0, keysAreFree = false, reading;

  function mark(place) {
    const rows = [...columns[0].element.querySelectorAll(".next li")];
    marked = (place + rows.length) % (rows.length || 1);
    rows.forEach((row, index) => (row.ariaCurrent = index === marked ? "true" : null));
  }

  const read = latest(async (signal) => {
    const asked = text.value;
    await Promise.all(columns.map(async (column) => {
      const answer = await ask("playground/read", { model: column.model, text: asked }, signal);
      column.answer = answer;
      $(".heading", column.element).textContent = answer.completes ? "This word" : "Next word";
      $(".next", column.element).innerHTML = answer.next;
      $(".surprisal", column.element).innerHTML = answer.surprisal;
      showUnknown($(".unknown", column.element), answer.unknown);
      if (column === columns[0]) mark(0); // Not when the other model answers, which would undo an arrow key.
    }));
  });
  const refresh = () => (reading = read());

  async function accept(column, place) {
    await reading;
    const { words, completes, spaced } = column.answer;
    if (!words[place]) return;
    const before = completes ? text.value.replace(/\S+$/, "") : text.value;
    const gap = spaced ? " " : "";
    text.value = before + (/\S$/.test(before) ? gap : "") + words[place] + gap;
    text.focus();
    refresh();
  }

  async function write(column, options, signal) {
    const [typed, written] = $(".sample", column.element).children;
    const { stream, tokens } = models[column.model];
    const length = stream ? { lines: 4, max_length: 400 } : {};
    const body = { model: column.model, prompt: text.value, stream: true, ...length, ...options };
    const response = await request("api/generate", body, signal);
    $(".written", column.element).hidden = false;
    typed.textContent = tokens.kind === "char" ? body.prompt : body.prompt.replace(/[ \t]+$/, "");
    written.textContent = "";
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let part, rest = ""; !(part = await reader.read()).done; ) {
      const events = (rest + part.value).split("\n\n");
      rest = events.pop();
      for (const event of events) if (event !== "data: [DONE]") written.append(JSON.parse(event.slice(6)).text);
    }
  }

  const generate = latest((signal) => {
    const given = [...new FormData($("#sampling"))].filter(([, value]) => value !== "");
    const options = Object.fromEntries(given.map(([name, value]) => [name, Number(value)]));
    return Promise.all(columns.map((column) => write(column, options, signal)));
  });

  function arrange() {
    columns = [$("#first").value, $("#second").value].filter(Boolean).map((model) => {
      const column = { model, element: $("#column").content.firstElementChild.cloneNode(true) };
      $("h2", column.element).textContent = model;
      $(".next", column.element).addEventListener("click", ({ target }) => {
        const row = target.closest("li");
        if (row) accept(column, [...row.parentElement.children].indexOf(row));
      });
      return column;
    });
    $("#columns").replaceChildren(...columns.map((column) => column.element));
    refresh();
  }

  text.addEventListener("keydown", (event) => {
    const atEnd = text.selectionStart === text.value.length;
    if (event.key === "Escape") keysAreFree = true;
    if (keysAreFree || !atEnd || event.shiftKey || event.isComposing || !columns[0].answer?.words.length) return;
    if (event.key === "Tab") accept(columns[0], marked);
    else if (event.key === "ArrowDown") mark(marked + 1);
    else if (event.key === "ArrowUp") mark(marked - 1);
    else return;
    event.preventDefault();
  });
  text.addEventListener("input", () => {
    keysAreFree = false;
    refresh();
  });
  text.addEventListener("focus", () => (keysAreFree = false));
  $("#sampling").addEventListener("submit", (event) => {
    event.preventDefault();
    generate();
  });
  for (const select of [$("#first"), $("#second")]) {
    fill(select, names);
    select.addEventListener("change", arrange);
  }
  $("#second").value = names[1] ?? "";
  $("#second").parentElement.hidden = names.length < 2;
  arrange();
  return () => text.focus();
}
