"""Why a picture got its result: the outline, the activation map, and the figure that shows them."""
