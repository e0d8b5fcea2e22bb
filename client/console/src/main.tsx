import "./style.css";
import { createRoot } from "react-dom/client";
createRoot(document.body).render(<p>Keymill</p>);
