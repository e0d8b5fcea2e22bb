import { Chart, LineController, LineElement, PointElement, LinearScale, Tooltip, Filler } from "chart.js";
Chart.register(LineController, LineElement, PointElement, LinearScale, Tooltip, Filler);
export { Chart };
