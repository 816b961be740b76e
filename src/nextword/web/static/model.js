// One model's settings, learning curves and embedding.

import { $, ask, fill, latest } from "./common.js";

const GROUPS = ["net", "cache", "ngram", "mix", "training", "speed_ups"];
const isGroup = (value) => value && typeof value === "object" && !Array.isArray(value);

function readable(value) {
  if (Array.isArray(value)) return value.map(readable).join("; ");
  if (typeof value === "number") return value.toLocaleString("en", { maximumFractionDigits: 4 });
  return typeof value === "boolean" ? (value ? "yes" : "no") : String(value);
}

function cell(tag, textContent, className = "") {
  return Object.assign(document.createElement(tag), { textContent, className });
}

function rows(values) {
  return Object.entries(values)
    .filter(([, value]) => value && !isGroup(value))
    .flatMap(([name, value]) => [cell("dt", name.replaceAll("_", " ")), cell("dd", readable(value))]);
}

export function startModel(models) {
  const select = $("#described");

  const findNeighbours = latest(async (signal) => {
    const body = { model: select.value, text: $("#word").value.trim() };
    if (!body.text || $("#embedding").hidden) return $("#neighbours").replaceChildren();
    try {
      $("#neighbours").innerHTML = (await ask("playground/neighbours", body, signal)).neighbours;
    } catch (error) {
      if (error.status !== 400) throw error;
      $("#neighbours").replaceChildren(cell("p", error.message, "nw-note"));
    }
  });

  const describe = latest(async (signal) => {
    const info = models[select.value];
    const groups = GROUPS.filter((name) => info[name]);
    $("#settings").replaceChildren(
      ...rows({ ...info, tokens: info.tokens.kind, source_tokens: info.source_tokens?.kind }),
      ...groups.flatMap((name) => [cell("dt", name.replace("_", "-"), "group"), ...rows(info[name])]),
    );
    $("#embedding").hidden = !info.net;
    findNeighbours();
    $("#curves").innerHTML = (await ask("playground/curves", { model: select.value }, signal)).curves;
  });

  fill(select, Object.keys(models));
  select.addEventListener("change", () => describe());
  $("#word").addEventListener("input", () => findNeighbours());
  return describe;
}
