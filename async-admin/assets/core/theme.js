// Follows the system's light or dark, unless the viewer has chosen the other.

const KEY = "springtide-theme";
const { dataset } = document.documentElement;

dataset.theme = localStorage.getItem(KEY) ?? "system";

document.getElementById("theme").addEventListener("click", () => {
  const opposite = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  dataset.theme = dataset.theme === opposite ? "system" : opposite;
  localStorage.setItem(KEY, dataset.theme);
});
