"""model.json and the model directory."""
