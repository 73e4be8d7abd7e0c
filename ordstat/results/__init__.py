"""Result objects, which hold results, build summaries and delegate the rest."""
