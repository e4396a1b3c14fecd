// What a reader sees of each quota: its figures, and where its bar is drawn, in pixels.
Array.from(document.querySelectorAll("article"), (article) => {
  const text = (element) => element?.innerText.trim() ?? null;
  const all = (parent, selector, read) => Array.from(parent.querySelectorAll(selector), read);
  const width = (element) => Math.round(element?.getBoundingClientRect().width ?? 0);
  const charts = all(article, ".charts section", (chart) => [
    text(chart.querySelector(".resource")),
    {
      used: text(chart.querySelector(".total")),
      hard: text(chart.querySelector(".hard")),
      granted: text(chart.querySelector(".of-granted b")),
      surge: text(chart.querySelector(".of-surge b")),
      rows: all(chart, "tbody tr", (row) => ({
        letter: text(row.querySelector("th i")),
        name: text(row.querySelector("th span")),
        cells: all(row, "td:not(.own)", text),
        marks: all(row, ".own .floor, .own .cap", (mark) => mark.className),
      })),
      drawn: {
        hard: width(chart.querySelector(".bar .room")),
        granted: width(chart.querySelector(".bar .granted")),
        surge: width(chart.querySelector(".bar .surge")),
        used: Object.fromEntries(all(chart, ".bar .used", (part) => [part.textContent, width(part)])),
      },
    },
  ]);
  return { name: article.id, charts: Object.fromEntries(charts), waiting: all(article, ".waiting b", text) };
});
