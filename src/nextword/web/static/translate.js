// Translators: the best outputs, the attention map, and the search, step by step.

import { $, ask, fill, latest, showUnknown } from "./common.js";

export function startTranslate(names) {
  const slider = $("#step");
  let player;

  function reveal(follow) {
    const steps = [...document.querySelectorAll("#tree [data-step]")];
    steps.forEach((step, index) => step.classList.toggle("later", index >= slider.value));
    if (follow) steps[slider.value - 1].scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  function pause() {
    player = clearInterval(player);
    $("#play").textContent = "Play";
  }

  const translate = latest(async (signal) => {
    const text = $("#source").value.trim(), beam = Number($("#beam").value) || 1;
    const body = { model: $("#translator").value, text, beam, n_best: beam };
    const answer = text ? await ask("playground/translate", body, signal) : { unknown: [] };
    pause();
    for (const name of ["outputs", "attention", "tree"]) $(`#${name}`).innerHTML = answer[name] ?? "";
    showUnknown($("#unknown"), answer.unknown);
    $("#translated").hidden = !text;
    slider.value = slider.max = document.querySelectorAll("#tree [data-step]").length;
  });

  $("#play").addEventListener("click", () => {
    if (player) return pause();
    if (slider.value === slider.max) slider.value = 1;
    $("#play").textContent = "Pause";
    reveal(true);
    player = setInterval(() => {
      slider.stepUp();
      reveal(true);
      if (slider.value === slider.max) pause();
    }, 700);
  });
  slider.addEventListener("input", () => {
    pause();
    reveal(true);
  });
  fill($("#translator"), names);
  for (const id of ["#source", "#beam", "#translator"]) $(id).addEventListener("input", () => translate());
  return () => $("#source").focus();
}
