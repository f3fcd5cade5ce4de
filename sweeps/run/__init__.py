"""The driver: it joins the plan, an executor and the store."""
