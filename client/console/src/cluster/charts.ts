// Draws lines over time with Chart.js. This file is the entry of the bundle charts.js.
import { Chart, LinearScale, LineController, LineElement, PointElement, Tooltip, type TooltipItem } from "chart.js";

Chart.register(LinearScale, LineController, LineElement, PointElement, Tooltip);

export interface Line {
  name: string;
  /** The name of a CSS variable. */
  color: string;
  /** A y of NaN leaves a gap. */
  points: { x: number; y: number }[];
}

export interface Plot {
  lines: Line[];
  /** The x axis, in seconds before now, starts here. */
  fromSeconds: number;
  /** The y axis reaches at least this far. */
  leastMax: number;
  format(value: number): string;
}

function formatAge(seconds: number): string {
  if (seconds === 0) return "now";
  return seconds % 60 === 0 ? `${seconds / 60} min` : `${Math.round(seconds)} s`;
}

export function draw(canvas: HTMLCanvasElement, { lines, fromSeconds, leastMax, format }: Plot): void {
  const style = getComputedStyle(canvas);
  const colorOf = (variable: string): string => style.getPropertyValue(variable);
  const ticks = { color: colorOf("--muted"), font: { family: style.fontFamily, size: 11 } };
  const chart = Chart.getChart(canvas) ?? new Chart(canvas, { type: "line", data: { datasets: [] } });

  chart.data.datasets = lines.map(({ name, color, points }) => ({
    label: name,
    data: points,
    borderColor: colorOf(color),
    backgroundColor: colorOf(color),
    borderWidth: 2,
    pointRadius: 0,
  }));
  chart.options = {
    animation: false,
    maintainAspectRatio: false,
    interaction: { mode: "nearest", axis: "x", intersect: false },
    scales: {
      x: {
        type: "linear",
        min: fromSeconds,
        max: 0,
        grid: { display: false, borderColor: colorOf("--border") },
        ticks: { ...ticks, stepSize: fromSeconds < -120 ? 60 : 30, callback: (value) => formatAge(Number(value)) },
      },
      y: {
        type: "linear",
        min: 0,
        suggestedMax: leastMax,
        grid: { color: colorOf("--border"), drawBorder: false },
        ticks: { ...ticks, maxTicksLimit: 5, callback: (value) => format(Number(value)) },
      },
    },
    plugins: {
      tooltip: {
        callbacks: {
          title: ([item]: TooltipItem<"line">[]) => formatAge(item?.parsed.x ?? 0),
          label: ({ dataset, parsed }: TooltipItem<"line">) => `${dataset.label}: ${format(parsed.y)}`,
        },
      },
    },
  };
  chart.update();
}

export function erase(canvas: HTMLCanvasElement): void {
  Chart.getChart(canvas)?.destroy();
}
