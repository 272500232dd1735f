import { watchChange } from "./change.js";
import { watchForms } from "./forms.js";
import { watchKeys } from "./keys.js";
import { watchPlans } from "./live.js";

watchChange();
watchForms();
watchKeys();
watchPlans();
