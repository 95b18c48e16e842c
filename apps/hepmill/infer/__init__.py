"""Expected significances and limits, from classifier scores or fixed cuts."""
