"""Will it fit: follows tensors through steps that allocate nothing, then replays them."""
